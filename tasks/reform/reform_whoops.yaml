include: _vqa_yaml
task: reform_whoops
dataset_name: reform_whoops
dataset_kwargs:
  id: whoops
  name: Whoops
  file: Whoops/whoops_all_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '1.0', split: all}
  image_name: '{}.png'
metadata:
  description: Choose the answer to a question about an image that defies common sense (Whoops)
