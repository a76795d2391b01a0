include: _multiple_choice_yaml
task: shopping_mmlu_product_co_purchase
dataset_name: shopping_mmlu_product_co_purchase
dataset_kwargs:
  name: product_co_purchase
metadata:
  description: Choose the product that is bought together with a given one
  items: 375
