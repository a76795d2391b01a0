include: _scene_text_yaml
task: reform_poie
dataset_name: reform_poie
dataset_kwargs:
  id: poie
  name: POIE
  file: POIE/poie_core_open_ended.json
  upstream: POIE
  header: {version: '2.0', split: test}
metadata:
  description: Extract a field from a product's nutrition label (POIE)
  downloads:
    reform/POIE/poie_core_open_ended.json: 89_200_000
