include: bfcl_multiple.yaml
task: bfcl_multiple_fc
dataset_name: bfcl_multiple_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
