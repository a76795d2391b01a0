include: _multiple_choice_yaml
task: shopping_mmlu_review_rating_prediction
dataset_name: shopping_mmlu_review_rating_prediction
dataset_kwargs:
  name: review_rating_prediction
metadata:
  description: Predict the rating of a review, from 1 to 5
  items: 552
