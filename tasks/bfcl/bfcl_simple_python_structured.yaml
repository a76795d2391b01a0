include: bfcl_simple_python.yaml
task: bfcl_simple_python_structured
dataset_name: bfcl_simple_python_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
