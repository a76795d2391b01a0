include: _single_turn_yaml
task: bfcl_multiple
dataset_name: bfcl_multiple
dataset_kwargs:
  category: multiple
  kind: multiple
  result_folder: non_live
  official_digest: "34d5055e9d72010d"
metadata:
  description: One call to the right one of several functions
  items: 200
