include: _tdiuc_yaml
task: reform_tdiuc_sport
dataset_name: reform_tdiuc_sport
dataset_kwargs:
  id: tdiuc_sport
  name: TDIUC-Sport
  question_type: sport_recognition
  raw_stride: 40
  pool: TDIUC/choice_list/sport_recognition.json
metadata:
  description: Choose the sport that a photo shows (TDIUC-Sport)
