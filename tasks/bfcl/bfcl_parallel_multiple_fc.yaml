include: bfcl_parallel_multiple.yaml
task: bfcl_parallel_multiple_fc
dataset_name: bfcl_parallel_multiple_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
