include: _single_turn_yaml
task: bfcl_live_multiple
dataset_name: bfcl_live_multiple
dataset_kwargs:
  category: live_multiple
  kind: multiple
  result_folder: live
  official_digest: "866171414a390e8c"
metadata:
  description: One call to the right one of several functions, for a real user's request
  items: 1053
