include: _tdiuc_yaml
task: reform_tdiuc_position
dataset_name: reform_tdiuc_position
dataset_kwargs:
  id: tdiuc_position
  name: TDIUC-Position
  question_type: positional_reasoning
  raw_stride: 40
  pool: TDIUC/choice_list/positional_reasoning.json
metadata:
  description: Choose the object at a given position (TDIUC-Position)
