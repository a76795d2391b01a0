include: _scene_text_yaml
task: reform_funsd
dataset_name: reform_funsd
dataset_kwargs:
  id: funsd
  name: FUNSD
  file: FUNSD/funsd_core_open_ended.json
  upstream: FUNSD
  header: {version: '2.0', split: test}
  key_information: true
metadata:
  description: Extract a field from a scanned form (FUNSD)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_txt: The accepted text, or a list of accepted texts
