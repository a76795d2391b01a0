include: _multiple_choice_yaml
task: shopping_mmlu_session_based_next_item_selection
dataset_name: shopping_mmlu_session_based_next_item_selection
dataset_kwargs:
  name: session_based_next_item_selection
metadata:
  description: Choose the next product of a shopping session
  items: 120
