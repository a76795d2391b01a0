include: _single_turn_yaml
task: bfcl_live_parallel_multiple
dataset_name: bfcl_live_parallel_multiple
dataset_kwargs:
  category: live_parallel_multiple
  kind: parallel
  result_folder: live
  official_digest: "7409b33b421c6dd2"
metadata:
  description: Several calls, chosen among several functions, for a real user's request
  items: 24
