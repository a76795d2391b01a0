include: _irrelevance_yaml
task: bfcl_irrelevance
dataset_name: bfcl_irrelevance
dataset_kwargs:
  category: irrelevance
  result_folder: non_live
  official_digest: "f50adb0a29f19697"
metadata:
  description: No function fits the question, so the model must make no call
  items: 240
