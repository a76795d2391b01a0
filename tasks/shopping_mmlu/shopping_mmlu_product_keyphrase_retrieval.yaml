include: _open_ended_yaml
task: shopping_mmlu_product_keyphrase_retrieval
dataset_name: shopping_mmlu_product_keyphrase_retrieval
dataset_kwargs:
  name: product_keyphrase_retrieval
metadata:
  description: Pick a product's key phrases from a list of candidates (hit rate)
