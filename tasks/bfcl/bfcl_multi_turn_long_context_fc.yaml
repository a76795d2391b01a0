include: bfcl_multi_turn_long_context.yaml
task: bfcl_multi_turn_long_context_fc
dataset_name: bfcl_multi_turn_long_context_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
