include: bfcl_live_simple.yaml
task: bfcl_live_simple_fc
dataset_name: bfcl_live_simple_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
