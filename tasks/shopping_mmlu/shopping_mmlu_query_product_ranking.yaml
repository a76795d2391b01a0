include: _open_ended_yaml
task: shopping_mmlu_query_product_ranking
dataset_name: shopping_mmlu_query_product_ranking
dataset_kwargs:
  name: query_product_ranking
metadata:
  description: Rank products by their relevance to a query (NDCG)
