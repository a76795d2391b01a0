include: _multiple_choice_yaml
task: shopping_mmlu_product_numeric_reasoning
dataset_name: shopping_mmlu_product_numeric_reasoning
dataset_kwargs:
  name: product_numeric_reasoning
metadata:
  description: Work out a quantity from a product's text
  items: 493
