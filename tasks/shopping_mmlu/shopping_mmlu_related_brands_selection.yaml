include: _multiple_choice_yaml
task: shopping_mmlu_related_brands_selection
dataset_name: shopping_mmlu_related_brands_selection
dataset_kwargs:
  name: related_brands_selection
metadata:
  description: Choose the brand that is related to a given one
  items: 266
