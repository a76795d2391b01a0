include: _multi_turn_yaml
task: bfcl_multi_turn_miss_func
dataset_name: bfcl_multi_turn_miss_func
dataset_kwargs:
  category: multi_turn_miss_func
  official_digest: "575b9f25b31448fd"
metadata:
  description: Dialogues in which a needed function is offered only in a later turn
