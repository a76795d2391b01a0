include: _multiple_choice_yaml
task: shopping_mmlu_aspect_based_sentiment_classification
dataset_name: shopping_mmlu_aspect_based_sentiment_classification
dataset_kwargs:
  name: aspect_based_sentiment_classification
metadata:
  description: Classify the sentiment of a review towards one aspect
  items: 395
