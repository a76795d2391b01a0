include: _single_turn_yaml
task: bfcl_parallel_multiple
dataset_name: bfcl_parallel_multiple
dataset_kwargs:
  category: parallel_multiple
  kind: parallel
  result_folder: non_live
  official_digest: "fa2fd93dcd38c324"
metadata:
  description: Several calls, chosen among several functions
  items: 200
