include: bfcl_multiple.yaml
task: bfcl_multiple_structured
dataset_name: bfcl_multiple_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
