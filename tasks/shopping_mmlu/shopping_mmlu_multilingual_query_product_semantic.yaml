include: _multiple_choice_yaml
task: shopping_mmlu_multilingual_query_product_semantic
dataset_name: shopping_mmlu_multilingual_query_product_semantic
dataset_kwargs:
  name: multilingual_query_product_semantic
metadata:
  description: Classify how a product relates to a query, in several languages
  items: 320
