include: bfcl_parallel.yaml
task: bfcl_parallel_fc
dataset_name: bfcl_parallel_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
