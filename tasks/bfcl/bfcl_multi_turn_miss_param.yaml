include: _multi_turn_yaml
task: bfcl_multi_turn_miss_param
dataset_name: bfcl_multi_turn_miss_param
dataset_kwargs:
  category: multi_turn_miss_param
  official_digest: "bc79d9cf953d6d76"
metadata:
  description: Dialogues in which the user gives a needed value only in a later turn
