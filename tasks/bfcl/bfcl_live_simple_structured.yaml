include: bfcl_live_simple.yaml
task: bfcl_live_simple_structured
dataset_name: bfcl_live_simple_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
