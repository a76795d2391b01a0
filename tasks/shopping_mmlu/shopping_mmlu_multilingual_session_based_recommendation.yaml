include: _multiple_choice_yaml
task: shopping_mmlu_multilingual_session_based_recommendation
dataset_name: shopping_mmlu_multilingual_session_based_recommendation
dataset_kwargs:
  name: multilingual_session_based_recommendation
metadata:
  description: Choose the next product of a shopping session, in several languages
  items: 374
