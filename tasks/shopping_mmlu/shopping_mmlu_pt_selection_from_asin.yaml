include: _multiple_choice_yaml
task: shopping_mmlu_pt_selection_from_asin
dataset_name: shopping_mmlu_pt_selection_from_asin
dataset_kwargs:
  name: pt_selection_from_asin
metadata:
  description: Choose the product type of a product
  items: 820
