include: _single_turn_yaml
task: bfcl_live_simple
dataset_name: bfcl_live_simple
dataset_kwargs:
  category: live_simple
  kind: simple
  result_folder: live
  official_digest: "e847af2181d76baa"
metadata:
  description: One call to the one function on offer, for a real user's request
  items: 258
