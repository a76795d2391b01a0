include: _text_vqa_yaml
task: reform_textvqa
dataset_name: reform_textvqa
dataset_kwargs:
  id: textvqa
  name: TextVQA
  file: TextVQA/textvqa_val_10p.json
  header: {version: '1.0', split: val}
  image_name: '{}.jpg'
metadata:
  description: Answer a question about the text in a photo (TextVQA)
