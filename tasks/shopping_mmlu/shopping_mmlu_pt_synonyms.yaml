include: _multiple_choice_yaml
task: shopping_mmlu_pt_synonyms
dataset_name: shopping_mmlu_pt_synonyms
dataset_kwargs:
  name: pt_synonyms
metadata:
  description: Choose the synonym of a product type
  items: 234
