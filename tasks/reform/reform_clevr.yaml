include: _core_choice_yaml
task: reform_clevr
dataset_name: reform_clevr
dataset_kwargs:
  id: clevr
  name: CLEVR
  file: CLEVR/clevr_core_multiple_choice.json
  upstream: CLEVR
  wording: clevr
  header: {version: '2.0', split: val}
  preferred_image: img
metadata:
  description: Choose the answer to a spatial question about rendered shapes (CLEVR)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_options: The options to choose from
    answer: The index of the right option
    img: The image as base64. It replaces image where a record has both
  downloads:
    reform/CLEVR/clevr_core_multiple_choice.json: 175_000_000
