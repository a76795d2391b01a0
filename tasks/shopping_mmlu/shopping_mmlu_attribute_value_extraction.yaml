include: _multiple_choice_yaml
task: shopping_mmlu_attribute_value_extraction
dataset_name: shopping_mmlu_attribute_value_extraction
dataset_kwargs:
  name: attribute_value_extraction
metadata:
  description: Choose the value that a product's text gives for an attribute
  items: 338
