include: _vqa_yaml
task: reform_vizwiz_vqa
dataset_name: reform_vizwiz_vqa
dataset_kwargs:
  id: vizwiz_vqa
  name: VizWiz
  file: VizWiz/vizwiz_val_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '2.0', split: val}
metadata:
  description: Choose the answer to a blind user's question about a photo (VizWiz)
