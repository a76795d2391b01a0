include: _multiple_choice_yaml
task: shopping_mmlu_compatible_attribute_selection
dataset_name: shopping_mmlu_compatible_attribute_selection
dataset_kwargs:
  name: compatible_attribute_selection
metadata:
  description: Choose the attribute that a value is compatible with
  items: 1152
