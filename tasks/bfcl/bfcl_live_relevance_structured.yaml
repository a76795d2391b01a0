include: bfcl_live_relevance.yaml
task: bfcl_live_relevance_structured
dataset_name: bfcl_live_relevance_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
