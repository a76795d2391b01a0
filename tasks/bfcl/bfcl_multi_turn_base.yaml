include: _multi_turn_yaml
task: bfcl_multi_turn_base
dataset_name: bfcl_multi_turn_base
dataset_kwargs:
  category: multi_turn_base
  official_digest: "85c88c1a065a14a2"
metadata:
  description: Dialogues in which the model operates simulated systems
