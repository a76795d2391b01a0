include: _skill_wise_yaml
task: shopping_mmlu_skill2
dataset_name: shopping_mmlu_skill2
dataset_kwargs:
  name: skill2
metadata:
  description: Shopping knowledge reasoning, as the mean of its tasks
