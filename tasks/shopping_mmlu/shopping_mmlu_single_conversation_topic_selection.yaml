include: _multiple_choice_yaml
task: shopping_mmlu_single_conversation_topic_selection
dataset_name: shopping_mmlu_single_conversation_topic_selection
dataset_kwargs:
  name: single_conversation_topic_selection
metadata:
  description: Choose the topic of a shopping conversation
  items: 299
