include: _vqa_yaml
task: reform_a_okvqa
dataset_name: reform_a_okvqa
dataset_kwargs:
  id: a_okvqa
  name: A-OKVQA
  file: A-OKVQA/aokvqa_val_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '1.0', split: val}
  image_name: '{:0>12}.jpg'
metadata:
  description: Choose the answer to a question that needs world knowledge (A-OKVQA)
