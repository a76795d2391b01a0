include: _choice_yaml
task: reform_wikihow
dataset_name: reform_wikihow
dataset_kwargs:
  id: wikihow
  name: WikiHow
  file: WikiHow/wikihow-image-text-selection-in-method-sampled.json
  upstream: WikiHow
  wording: step
  header: {dataset_name: WikiHow}
  fields: {image: img, options: options, answer: gt, slot: method}
  answer_is_index: true
  instruction_is_question: true
metadata:
  description: Choose the step of a how-to guide that an image shows (WikiHow)
  fields:
    img: The image as base64, or its name in image_dir
    options: The options to choose from
    gt: The index of the right option
    method: The text that the instruction asks about
