include: _multiple_choice_yaml
task: shopping_mmlu_implicit_attribute_selection
dataset_name: shopping_mmlu_implicit_attribute_selection
dataset_kwargs:
  name: implicit_attribute_selection
metadata:
  description: Choose an attribute that a product's text only implies
  items: 552
