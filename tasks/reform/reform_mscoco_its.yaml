include: _choice_yaml
task: reform_mscoco_its
dataset_name: reform_mscoco_its
dataset_kwargs:
  id: mscoco_its
  name: MSCOCO-ITS
  file: MSCOCO/image-text-selection-object-sampled.json
  upstream: MSCOCO
  wording: select_text
  header: {dataset_name: MSCOCO}
  fields: {image: img, options: anno, answer: gt}
  answer_is_index: true
  instruction_is_question: true
metadata:
  description: Choose the caption that matches a photo (MSCOCO-ITS)
  fields:
    img: The image as base64, or its name in image_dir
    anno: The options to choose from
    gt: The index of the right option
  downloads:
    reform/MSCOCO/image-text-selection-object-sampled.json: 63_400_000
