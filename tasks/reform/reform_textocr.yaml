include: _scene_text_yaml
task: reform_textocr
dataset_name: reform_textocr
dataset_kwargs:
  id: textocr
  name: TextOCR
  file: TextOCR/textocr_core_open_ended.json
  upstream: TextOCR
  header: {version: '2.0', split: test}
  boxes: {field: bbox, crop: true}
metadata:
  description: Read a word that is cropped from a photo (TextOCR)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_txt: The text to be read, whole or as a list of parts
    bbox: The box to crop to, as x, y, width and height
  downloads:
    reform/TextOCR/textocr_core_open_ended.json: 105_000_000
