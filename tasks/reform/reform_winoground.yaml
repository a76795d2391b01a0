include: _choice_yaml
task: reform_winoground
dataset_name: reform_winoground
dataset_kwargs:
  id: winoground
  name: Winoground
  file: Winoground/winoground_all_10p.json
  upstream: CaptionSelection
  wording: pick_caption
  header: {version: '1.0', split: test}
  fields: {id: question_id, image: image_id, options: answer_options, answer: answer}
  image_name: '{}.png'
metadata:
  description: Choose between captions that have the same words in another order (Winoground)
  fields:
    question_id: The question's id
    image_id: The image as base64, or its name in image_dir
    answer_options: The options to choose from
    answer: The text of the right option
