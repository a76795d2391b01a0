include: _tdiuc_yaml
task: reform_tdiuc_color
dataset_name: reform_tdiuc_color
dataset_kwargs:
  id: tdiuc_color
  name: TDIUC-Color
  question_type: color
  raw_stride: 100
  pool: TDIUC/choice_list/color.json
metadata:
  description: Choose the colour of an object (TDIUC-Color)
