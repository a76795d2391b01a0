include: _open_ended_yaml
task: shopping_mmlu_cross_lingual_title_translation_ES
dataset_name: shopping_mmlu_cross_lingual_title_translation_ES
dataset_kwargs:
  name: cross_lingual_title_translation_ES
metadata:
  description: Translate a product title, with Spanish as one of the languages (BLEU)
