include: _multiple_choice_yaml
task: shopping_mmlu_applicable_attribute_selection
dataset_name: shopping_mmlu_applicable_attribute_selection
dataset_kwargs:
  name: applicable_attribute_selection
metadata:
  description: Choose the attribute that applies to a product type
  items: 884
