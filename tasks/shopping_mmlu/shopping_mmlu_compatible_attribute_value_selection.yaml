include: _multiple_choice_yaml
task: shopping_mmlu_compatible_attribute_value_selection
dataset_name: shopping_mmlu_compatible_attribute_value_selection
dataset_kwargs:
  name: compatible_attribute_value_selection
metadata:
  description: Choose the value that is compatible with an attribute
  items: 1152
