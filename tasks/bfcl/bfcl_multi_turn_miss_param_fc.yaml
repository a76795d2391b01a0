include: bfcl_multi_turn_miss_param.yaml
task: bfcl_multi_turn_miss_param_fc
dataset_name: bfcl_multi_turn_miss_param_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
