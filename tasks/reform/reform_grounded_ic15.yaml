include: _scene_text_yaml
task: reform_grounded_ic15
dataset_name: reform_grounded_ic15
dataset_kwargs:
  id: grounded_ic15
  name: Grounded IC15
  file: IC15/ic15_gocr_core_open_ended.json
  upstream: IC15
  header: {version: '2.0', split: test}
  boxes: {field: bbox, thickness: 2, corners: true}
metadata:
  description: Read the text in a drawn box of a street scene (Grounded IC15)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_txt: The text to be read, whole or as a list of parts
    bbox: The box to draw, as left, top, right and bottom
