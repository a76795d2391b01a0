include: bfcl_simple_javascript.yaml
task: bfcl_simple_javascript_structured
dataset_name: bfcl_simple_javascript_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
