include: _multiple_choice_yaml
task: shopping_mmlu_session_based_query_recommendation
dataset_name: shopping_mmlu_session_based_query_recommendation
dataset_kwargs:
  name: session_based_query_recommendation
metadata:
  description: Choose the next query of a shopping session
  items: 60
