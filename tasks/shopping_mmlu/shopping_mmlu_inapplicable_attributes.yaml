include: _multiple_choice_yaml
task: shopping_mmlu_inapplicable_attributes
dataset_name: shopping_mmlu_inapplicable_attributes
dataset_kwargs:
  name: inapplicable_attributes
metadata:
  description: Choose the attribute that does not apply to a product type
  items: 205
