include: [_task_wise_yaml, _english_embedder_yaml]
task: shopping_mmlu_taskwise
dataset_name: shopping_mmlu_taskwise
metadata:
  description: The unweighted mean of every task file in the data
  fields:
    question: The question, in multiple-choice files only
    choices: The options, in multiple-choice files only
    answer: The right option or rating, in multiple-choice files only
    input_field: The question, in all other files
    target_field: The gold answer, in all other files
