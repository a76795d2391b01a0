include: bfcl_irrelevance.yaml
task: bfcl_irrelevance_structured
dataset_name: bfcl_irrelevance_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
