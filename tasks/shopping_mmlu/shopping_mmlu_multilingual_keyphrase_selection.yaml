include: _multiple_choice_yaml
task: shopping_mmlu_multilingual_keyphrase_selection
dataset_name: shopping_mmlu_multilingual_keyphrase_selection
dataset_kwargs:
  name: multilingual_keyphrase_selection
metadata:
  description: Choose a product's key phrase, in several languages
  items: 400
