include: _multiple_choice_yaml
task: shopping_mmlu_query_product_type_selection
dataset_name: shopping_mmlu_query_product_type_selection
dataset_kwargs:
  name: query_product_type_selection
metadata:
  description: Choose the product type that a query asks for
  items: 246
