include: bfcl_live_multiple.yaml
task: bfcl_live_multiple_fc
dataset_name: bfcl_live_multiple_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
