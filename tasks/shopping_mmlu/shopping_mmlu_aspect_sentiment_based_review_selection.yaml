include: _multiple_choice_yaml
task: shopping_mmlu_aspect_sentiment_based_review_selection
dataset_name: shopping_mmlu_aspect_sentiment_based_review_selection
dataset_kwargs:
  name: aspect_sentiment_based_review_selection
metadata:
  description: Choose the review that has a given sentiment towards an aspect
  items: 342
