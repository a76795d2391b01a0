include: bfcl_live_parallel.yaml
task: bfcl_live_parallel_structured
dataset_name: bfcl_live_parallel_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
