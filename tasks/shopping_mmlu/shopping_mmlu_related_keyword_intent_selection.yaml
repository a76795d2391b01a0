include: _multiple_choice_yaml
task: shopping_mmlu_related_keyword_intent_selection
dataset_name: shopping_mmlu_related_keyword_intent_selection
dataset_kwargs:
  name: related_keyword_intent_selection
metadata:
  description: Choose how the intents of related search queries connect
  items: 593
