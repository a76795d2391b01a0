include: _skill_wise_yaml
task: shopping_mmlu_skill4
dataset_name: shopping_mmlu_skill4
dataset_kwargs:
  name: skill4
metadata:
  description: Multilingual abilities, as the mean of its tasks
