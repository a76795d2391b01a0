include: _vqa_yaml
task: reform_a_okvqra
dataset_name: reform_a_okvqra
dataset_kwargs:
  id: a_okvqra
  name: A-OKVQRA
  file: A-OKVQRA/aokvqra_val_10p.json
  upstream: VQRA
  wording: from_rationale
  header: {version: '1.0', split: val}
  appended: {Rationale: rationale}
  image_name: '{:0>12}.jpg'
metadata:
  description: Choose the answer to a question, given its rationale (A-OKVQRA)
  fields:
    question_id: The question's id
    image_id: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_options: The options to choose from
    answer: The text of the right option
    rationale: The rationale, which is shown after the question
