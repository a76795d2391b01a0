include: _choice_yaml
task: reform_refcoco
dataset_name: reform_refcoco
dataset_kwargs:
  id: refcoco
  name: RefCOCO
  file: RefCOCO/referring-expression-selection-sampled.json
  upstream: RefCOCO
  wording: region
  header: {dataset_name: RefCOCO}
  fields: {id: id, image: img, options: options, answer: gt}
  answer_is_index: true
  instruction_is_question: true
  boxes: {field: region, thickness: 2, corners: true, many: true}
metadata:
  description: Choose the phrase that refers to the object in a drawn box (RefCOCO)
  fields:
    id: The question's id
    img: The image as base64, or its name in image_dir
    options: The options to choose from
    gt: The index of the right option
    region: The boxes to draw, each as left, top, right and bottom
  downloads:
    reform/RefCOCO/referring-expression-selection-sampled.json: 52_700_000
