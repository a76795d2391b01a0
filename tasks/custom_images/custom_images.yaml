include: ../_task_yaml
task: custom_images
dataset_name: custom_images
benchmark: !function lm_eval_ext.benchmarks.custom.IMAGE_BENCHMARK
generation_kwargs:
  do_sample: false
  max_gen_toks: 512
metric_list:
  - metric: score
    description: The mean over questions of the right option chosen, or else of the judge's rating or the named metric
  - metric: exact_match
    description: Of questions without options, the share whose answer equals the reference
  - metric: rouge_l
    description: For questions without options, F1 of the longest word sequence shared with the reference
  - metric: similarity
    description: For questions without options, the cosine of the embeddings of the answer and the reference
  - metric: unrated
    description: The share of the judge's questions that got no readable rating
    higher_is_better: false
metadata:
  version: 1
  description: Your own questions on images, with options or with reference answers
  needs: [vision]
  fields:
    question: The question on the file that the field image names
    answer: The reference answer, or the right option's letter
    options: The options of a multiple-choice question, which may be empty
    system: The system prompt, which may be empty
    category: A label that gets its own row in the table, and may be empty
