include: _multiple_choice_yaml
task: shopping_mmlu_aspect_based_keyphrase_selection_from_reviews
dataset_name: shopping_mmlu_aspect_based_keyphrase_selection_from_reviews
dataset_kwargs:
  name: aspect_based_keyphrase_selection_from_reviews
metadata:
  description: Choose the key phrase of a review for a given aspect
  items: 384
