include: bfcl_live_multiple.yaml
task: bfcl_live_multiple_structured
dataset_name: bfcl_live_multiple_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
