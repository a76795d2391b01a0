include: _scene_text_yaml
task: reform_iiit5k
dataset_name: reform_iiit5k
dataset_kwargs:
  id: iiit5k
  name: IIIT5K
  file: IIIT5K/iiit5k_core_open_ended.json
  upstream: IIIT5K
  header: {version: '2.0', split: test}
metadata:
  description: Read a word that was cut from a sign or a poster (IIIT5K)
