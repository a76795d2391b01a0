include: _tdiuc_yaml
task: reform_tdiuc_detection
dataset_name: reform_tdiuc_detection
dataset_kwargs:
  id: tdiuc_detection
  name: TDIUC-Detection
  question_type: object_recognition
  raw_stride: 100
  pool: TDIUC/choice_list/object_recognition.json
metadata:
  description: Choose the object that a question asks for (TDIUC-Detection)
