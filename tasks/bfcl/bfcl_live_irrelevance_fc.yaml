include: bfcl_live_irrelevance.yaml
task: bfcl_live_irrelevance_fc
dataset_name: bfcl_live_irrelevance_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
