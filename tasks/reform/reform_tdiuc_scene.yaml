include: _tdiuc_yaml
task: reform_tdiuc_scene
dataset_name: reform_tdiuc_scene
dataset_kwargs:
  id: tdiuc_scene
  name: TDIUC-Scene
  question_type: scene_recognition
  raw_stride: 100
  pool: TDIUC/choice_list/scene_recognition.json
metadata:
  description: Choose the kind of scene that a photo shows (TDIUC-Scene)
