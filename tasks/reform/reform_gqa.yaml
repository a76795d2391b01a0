include: _vqa_yaml
task: reform_gqa
dataset_name: reform_gqa
dataset_kwargs:
  id: gqa
  name: GQA
  file: GQA/gqa_testdev_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '2.0', split: testdev_balanced}
  image_name: '{}.jpg'
metadata:
  description: Choose the answer to a compositional question about a scene (GQA)
