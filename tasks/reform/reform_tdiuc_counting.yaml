include: _tdiuc_yaml
task: reform_tdiuc_counting
dataset_name: reform_tdiuc_counting
dataset_kwargs:
  id: tdiuc_counting
  name: TDIUC-Counting
  question_type: counting
  raw_stride: 100
  pool: TDIUC/choice_list/counting.json
metadata:
  description: Choose how many objects of a kind there are (TDIUC-Counting)
