include: _skill_wise_yaml
task: shopping_mmlu_skill3
dataset_name: shopping_mmlu_skill3
dataset_kwargs:
  name: skill3
metadata:
  description: User behaviour alignment, as the mean of its tasks
