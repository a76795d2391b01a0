include: _single_turn_yaml
task: bfcl_parallel
dataset_name: bfcl_parallel
dataset_kwargs:
  category: parallel
  kind: parallel
  result_folder: non_live
  official_digest: "9e3550535a2da887"
metadata:
  description: Several calls to the one function on offer
  items: 200
