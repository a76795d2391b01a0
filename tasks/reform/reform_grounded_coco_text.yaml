include: _scene_text_yaml
task: reform_grounded_coco_text
dataset_name: reform_grounded_coco_text
dataset_kwargs:
  id: grounded_coco_text
  name: Grounded COCO-Text
  file: COCO_Text/cocotext_gocr_core_open_ended.json
  upstream: COCO_text
  header: {version: '2.0', split: val2014}
  boxes: {field: bbox, thickness: 5}
metadata:
  description: Read the text in a drawn box of an everyday photo (Grounded COCO-Text)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_txt: The text to be read, whole or as a list of parts
    bbox: The box to draw, as x, y, width and height
  downloads:
    reform/COCO_Text/cocotext_gocr_core_open_ended.json: 69_900_000
