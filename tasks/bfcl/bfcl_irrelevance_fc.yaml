include: bfcl_irrelevance.yaml
task: bfcl_irrelevance_fc
dataset_name: bfcl_irrelevance_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
