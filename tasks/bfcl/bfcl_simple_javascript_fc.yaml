include: bfcl_simple_javascript.yaml
task: bfcl_simple_javascript_fc
dataset_name: bfcl_simple_javascript_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
