include: _core_choice_yaml
task: reform_mscoco_mos
dataset_name: reform_mscoco_mos
dataset_kwargs:
  id: mscoco_mos
  name: MSCOCO-MOS
  file: MSCOCO/mos_core_multiple_choice.json
  upstream: MSCOCO
  wording: objects
  header: {version: '2.0', split: val2017}
  boxes: {field: bbox, thickness: 3, many: true}
metadata:
  description: Choose the object that the drawn boxes leave out (MSCOCO-MOS)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_options: The options to choose from
    answer: The index of the right option
    bbox: The boxes to draw, each as x, y, width and height
  downloads:
    reform/MSCOCO/mos_core_multiple_choice.json: 55_400_000
