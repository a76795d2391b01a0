include: _multiple_choice_yaml
task: shopping_mmlu_query_product_semantic_classification
dataset_name: shopping_mmlu_query_product_semantic_classification
dataset_kwargs:
  name: query_product_semantic_classification
metadata:
  description: Classify how a product relates to a query
  items: 280
