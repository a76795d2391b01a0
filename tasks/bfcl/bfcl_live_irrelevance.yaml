include: _irrelevance_yaml
task: bfcl_live_irrelevance
dataset_name: bfcl_live_irrelevance
dataset_kwargs:
  category: live_irrelevance
  result_folder: live
  official_digest: "df29364e19e7342b"
metadata:
  description: No function fits a real user's request, so the model must make no call
  items: 884
