include: _multiple_choice_yaml
task: shopping_mmlu_cross_lingual_entity_alignment
dataset_name: shopping_mmlu_cross_lingual_entity_alignment
dataset_kwargs:
  name: cross_lingual_entity_alignment
metadata:
  description: Match a product with its listing in another language
  items: 300
