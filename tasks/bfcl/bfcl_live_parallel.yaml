include: _single_turn_yaml
task: bfcl_live_parallel
dataset_name: bfcl_live_parallel
dataset_kwargs:
  category: live_parallel
  kind: parallel
  result_folder: live
  official_digest: "8cbb5d6da894e9ff"
metadata:
  description: Several calls to the one function on offer, for a real user's request
  items: 16
