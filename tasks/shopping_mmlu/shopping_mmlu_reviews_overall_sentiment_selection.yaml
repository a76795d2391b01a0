include: _multiple_choice_yaml
task: shopping_mmlu_reviews_overall_sentiment_selection
dataset_name: shopping_mmlu_reviews_overall_sentiment_selection
dataset_kwargs:
  name: reviews_overall_sentiment_selection
metadata:
  description: Choose a review by its overall sentiment
  items: 424
