include: _multiple_choice_yaml
task: shopping_mmlu_asin_compatibility
dataset_name: shopping_mmlu_asin_compatibility
dataset_kwargs:
  name: asin_compatibility
metadata:
  description: Choose the product that is, or is not, compatible with a given one
  items: 141
