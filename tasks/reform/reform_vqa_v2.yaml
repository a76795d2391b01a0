include: _vqa_yaml
task: reform_vqa_v2
dataset_name: reform_vqa_v2
dataset_kwargs:
  id: vqa_v2
  name: VQA v2
  file: VQA_v2/vqa_val_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '2.0', split: COCO_val2014}
  image_name: 'COCO_val2014_{:0>12}.jpg'
metadata:
  description: Choose the answer to a general question about a photo (VQA v2)
