include: _multi_turn_yaml
task: bfcl_multi_turn_long_context
dataset_name: bfcl_multi_turn_long_context
dataset_kwargs:
  category: multi_turn_long_context
  long_context: true
  official_digest: "82446562e3f0b5f3"
metadata:
  description: Dialogues in which the tools return very long results
