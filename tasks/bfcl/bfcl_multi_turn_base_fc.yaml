include: bfcl_multi_turn_base.yaml
task: bfcl_multi_turn_base_fc
dataset_name: bfcl_multi_turn_base_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
