include: _open_ended_yaml
task: shopping_mmlu_query_named_entity_recognition
dataset_name: shopping_mmlu_query_named_entity_recognition
dataset_kwargs:
  name: query_named_entity_recognition
metadata:
  description: Extract the entities of a given type from a search query (entity F1)
