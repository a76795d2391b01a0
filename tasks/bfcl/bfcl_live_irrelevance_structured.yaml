include: bfcl_live_irrelevance.yaml
task: bfcl_live_irrelevance_structured
dataset_name: bfcl_live_irrelevance_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
