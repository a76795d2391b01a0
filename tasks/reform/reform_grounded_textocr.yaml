include: _scene_text_yaml
task: reform_grounded_textocr
dataset_name: reform_grounded_textocr
dataset_kwargs:
  id: grounded_textocr
  name: Grounded TextOCR
  file: TextOCR/textocr_gocr_core_open_ended.json
  upstream: TextOCR
  header: {version: '2.0', split: test}
  boxes: {field: bbox, thickness: 2}
metadata:
  description: Read the text in a drawn box of a photo (Grounded TextOCR)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_txt: The text to be read, whole or as a list of parts
    bbox: The box to draw, as x, y, width and height
  downloads:
    reform/TextOCR/textocr_gocr_core_open_ended.json: 107_000_000
