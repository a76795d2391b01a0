include: bfcl_parallel.yaml
task: bfcl_parallel_structured
dataset_name: bfcl_parallel_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
