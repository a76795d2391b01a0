include: _multiple_choice_yaml
task: shopping_mmlu_unit_conversion
dataset_name: shopping_mmlu_unit_conversion
dataset_kwargs:
  name: unit_conversion
metadata:
  description: Convert a measurement to another unit
  items: 390
