include: _scene_text_yaml
task: reform_sroie
dataset_name: reform_sroie
dataset_kwargs:
  id: sroie
  name: SROIE
  file: SROIE/sroie_core_open_ended.json
  upstream: SROIE
  header: {version: '2.0', split: test}
metadata:
  description: Extract a field from a scanned receipt (SROIE)
