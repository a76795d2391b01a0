include: _multiple_choice_yaml
task: shopping_mmlu_attribute_synonym
dataset_name: shopping_mmlu_attribute_synonym
dataset_kwargs:
  name: attribute_synonym
metadata:
  description: Choose the synonym of an attribute value
  items: 290
