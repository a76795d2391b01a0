include: _multiple_choice_yaml
task: shopping_mmlu_commonsense
dataset_name: shopping_mmlu_commonsense
dataset_kwargs:
  name: commonsense
metadata:
  description: Answer a common-sense question
  items: 463
