include: _core_choice_yaml
task: reform_mscoco_goi
dataset_name: reform_mscoco_goi
dataset_kwargs:
  id: mscoco_goi
  name: MSCOCO-GOI
  file: MSCOCO/goi_core_multiple_choice.json
  upstream: MSCOCO
  wording: objects
  header: {version: '2.0', split: val2017}
  boxes: {field: bbox, thickness: 3}
metadata:
  description: Choose the class of the object in a drawn box (MSCOCO-GOI)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_options: The options to choose from
    answer: The index of the right option
    bbox: The box to draw, as x, y, width and height
  downloads:
    reform/MSCOCO/goi_core_multiple_choice.json: 76_800_000
