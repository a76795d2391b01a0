include: bfcl_simple_python.yaml
task: bfcl_simple_python_fc
dataset_name: bfcl_simple_python_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
