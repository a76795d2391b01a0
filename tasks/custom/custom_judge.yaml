include: ../_task_yaml
task: custom_judge
dataset_name: custom_judge
benchmark: !function lm_eval_ext.benchmarks.custom.BENCHMARK
generation_kwargs:
  do_sample: false
  max_gen_toks: 1024
metric_list:
  - metric: score
    description: The judge's mean rating divided by 100, or else the metric that the option metric names
  - metric: exact_match
    description: The share of answers that equal the reference, apart from letter case, spacing and a closing full stop
  - metric: rouge_l
    description: F1 of the longest word sequence that the answer and the reference share
  - metric: similarity
    description: The cosine of the embeddings of the answer and the reference
  - metric: unrated
    description: The share of answers for which the judge gave no readable rating
    higher_is_better: false
metadata:
  version: 1
  description: Your own instructions, with the answers compared with your references and rated by a judge
  fields:
    instruction: The task
    input: The text that the task applies to, which may be empty
    output: The reference answer
    system: The system prompt, which may be empty
    category: A label that gets its own row in the table, and may be empty
