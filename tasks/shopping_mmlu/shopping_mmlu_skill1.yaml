include: [_skill_wise_yaml, _english_embedder_yaml]
task: shopping_mmlu_skill1
dataset_name: shopping_mmlu_skill1
dataset_kwargs:
  name: skill1
metadata:
  description: Shopping concept understanding, as the mean of its tasks
