include: _vqa_yaml
task: reform_imagenetvc
dataset_name: reform_imagenetvc
dataset_kwargs:
  id: imagenetvc
  name: ImageNetVC
  file: ImageNetVC/imagenetvc_all_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '1.0', split: val}
metadata:
  description: Choose the answer to a question of visual common sense (ImageNetVC)
  downloads:
    reform/ImageNetVC/imagenetvc_all_10p.json: 82_100_000
