include: bfcl_live_relevance.yaml
task: bfcl_live_relevance_fc
dataset_name: bfcl_live_relevance_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
