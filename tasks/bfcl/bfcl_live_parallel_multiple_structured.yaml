include: bfcl_live_parallel_multiple.yaml
task: bfcl_live_parallel_multiple_structured
dataset_name: bfcl_live_parallel_multiple_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
