include: _scene_text_yaml
task: reform_ic15
dataset_name: reform_ic15
dataset_kwargs:
  id: ic15
  name: IC15
  file: IC15/ic15_core_open_ended.json
  upstream: IC15
  header: {version: '2.0', split: test}
metadata:
  description: Read a word that was cut from a street scene (IC15)
