include: bfcl_v1_simple.yaml
task: bfcl_v1_simple_fc
dataset_name: bfcl_v1_simple_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
