include: _multiple_choice_yaml
task: shopping_mmlu_pt_complements
dataset_name: shopping_mmlu_pt_complements
dataset_kwargs:
  name: pt_complements
metadata:
  description: Choose the product type that complements a given one
  items: 546
