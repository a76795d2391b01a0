include: _multiple_choice_yaml
task: shopping_mmlu_product_keyphrase_selection
dataset_name: shopping_mmlu_product_keyphrase_selection
dataset_kwargs:
  name: product_keyphrase_selection
metadata:
  description: Choose the key phrase that fits a product
  items: 233
