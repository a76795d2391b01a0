include: _multiple_choice_yaml
task: shopping_mmlu_applicable_pt_selection
dataset_name: shopping_mmlu_applicable_pt_selection
dataset_kwargs:
  name: applicable_pt_selection
metadata:
  description: Choose the product type that an attribute applies to
  items: 843
