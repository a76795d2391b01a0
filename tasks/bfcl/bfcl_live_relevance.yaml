include: _relevance_yaml
task: bfcl_live_relevance
dataset_name: bfcl_live_relevance
dataset_kwargs:
  category: live_relevance
  kind: relevance
  result_folder: live
  official_digest: "391434ee77b0a795"
metadata:
  description: A function fits a real user's open-ended request, and any call passes
  items: 16
