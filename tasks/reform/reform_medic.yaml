include: _choice_yaml
task: reform_medic
dataset_name: reform_medic
dataset_kwargs:
  id: medic
  name: MEDIC
  file: MEDIC/disaster-type-selection-sampled.json
  upstream: MEDIC
  wording: disaster
  header: {dataset_name: MEDIC}
  fields: {image: img, options: options, answer: gt}
  answer_is_index: true
  instruction_is_question: true
metadata:
  description: Choose the type of disaster that a photo shows (MEDIC)
  fields:
    img: The image as base64, or its name in image_dir
    options: The options to choose from
    gt: The index of the right option
