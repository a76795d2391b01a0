include: bfcl_live_parallel.yaml
task: bfcl_live_parallel_fc
dataset_name: bfcl_live_parallel_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
