include: _vqa_yaml
task: reform_ok_vqa
dataset_name: reform_ok_vqa
dataset_kwargs:
  id: ok_vqa
  name: OK-VQA
  file: OK-VQA/okvqa_val_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '1.0', split: COCO_val2014}
  image_name: 'COCO_val2014_{:0>12}.jpg'
metadata:
  description: Choose the answer to a question that needs outside knowledge (OK-VQA)
  downloads:
    reform/OK-VQA/okvqa_val_10p.json: 113_000_000
