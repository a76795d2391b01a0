include: _choice_yaml
task: reform_a_okvqar
dataset_name: reform_a_okvqar
dataset_kwargs:
  id: a_okvqar
  name: A-OKVQAR
  file: A-OKVQAR/aokvqar_val_10p.json
  upstream: VQAR
  wording: pick_rationale
  header: {version: '1.0', split: val}
  fields: {id: question_id, image: image_id, question: question, options: rationale_options, answer: rationale}
  appended: {Answer: answer}
  image_name: '{:0>12}.jpg'
metadata:
  description: Choose the rationale for a given answer (A-OKVQAR)
  fields:
    question_id: The question's id
    image_id: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    rationale_options: The options to choose from
    rationale: The text of the right option
    answer: The answer, which is shown after the question
