include: _choice_yaml
task: reform_mscoco_itm
dataset_name: reform_mscoco_itm
dataset_kwargs:
  id: mscoco_itm
  name: MSCOCO-ITM
  file: MSCOCO/image-text-matching-object-sampled.json
  upstream: MSCOCO
  wording: match_text
  header: {dataset_name: MSCOCO}
  fields: {image: img, answer: gt, slot: anno}
  answer_is_index: true
  instruction_is_question: true
  options: ['no', 'yes']
metadata:
  description: Say whether a caption matches a photo (MSCOCO-ITM)
  fields:
    img: The image as base64, or its name in image_dir
    gt: The index of the right option
    anno: The text that the instruction asks about
  downloads:
    reform/MSCOCO/image-text-matching-object-sampled.json: 127_000_000
