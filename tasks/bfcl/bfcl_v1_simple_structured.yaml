include: bfcl_v1_simple.yaml
task: bfcl_v1_simple_structured
dataset_name: bfcl_v1_simple_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
