include: _tdiuc_yaml
task: reform_tdiuc_utility
dataset_name: reform_tdiuc_utility
dataset_kwargs:
  id: tdiuc_utility
  name: TDIUC-Utility
  question_type: utility_affordance
  raw_stride: 1
  pool: TDIUC/choice_list/utility_affordance.json
metadata:
  description: Choose what an object can be used for (TDIUC-Utility)
