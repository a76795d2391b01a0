include: [_open_ended_yaml, _english_embedder_yaml]
task: shopping_mmlu_pt_name_explain
dataset_name: shopping_mmlu_pt_name_explain
dataset_kwargs:
  name: pt_name_explain
metadata:
  description: Explain the name of a product type (embedding similarity)
