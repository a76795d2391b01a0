include: _open_ended_yaml
task: shopping_mmlu_multilingual_query_product_ranking
dataset_name: shopping_mmlu_multilingual_query_product_ranking
dataset_kwargs:
  name: multilingual_query_product_ranking
metadata:
  description: Rank products by their relevance to a query, in several languages (NDCG)
