include: bfcl_multi_turn_miss_func.yaml
task: bfcl_multi_turn_miss_func_fc
dataset_name: bfcl_multi_turn_miss_func_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
