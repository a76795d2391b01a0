include: _multiple_choice_yaml
task: shopping_mmlu_review_helpfulness_selection
dataset_name: shopping_mmlu_review_helpfulness_selection
dataset_kwargs:
  name: review_helpfulness_selection
metadata:
  description: Choose the most helpful review of a product
  items: 217
