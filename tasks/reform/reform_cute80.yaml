include: _scene_text_yaml
task: reform_cute80
dataset_name: reform_cute80
dataset_kwargs:
  id: cute80
  name: CUTE80
  file: CUTE80/cute80_core_open_ended.json
  upstream: CUTE80
  header: {version: '2.0', split: test}
metadata:
  description: Read curved text (CUTE80)
