include: _scene_text_yaml
task: reform_coco_text
dataset_name: reform_coco_text
dataset_kwargs:
  id: coco_text
  name: COCO-Text
  file: COCO_Text/cocotext_core_open_ended.json
  upstream: COCO_text
  header: {version: '2.0', split: test}
metadata:
  description: Read a word that was cut from an everyday photo (COCO-Text)
  downloads:
    reform/COCO_Text/cocotext_core_open_ended.json: 3_370_000
