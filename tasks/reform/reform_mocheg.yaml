include: _choice_yaml
task: reform_mocheg
dataset_name: reform_mocheg
dataset_kwargs:
  id: mocheg
  name: MOCHEG
  file: MOCHEG/mocheg_test_10p.json
  upstream: MCV
  wording: claim
  header: {version: '1.0', split: test}
  fields: {id: instance_id, image: image_id, options: answer_options, answer: answer}
  appended: {Claim: claim, Text Evidence: text_evidence}
  trim_appended: true
metadata:
  description: Judge a claim from an image and written evidence (MOCHEG)
  fields:
    instance_id: The question's id
    image_id: The image as base64, or its name in image_dir
    answer_options: The options to choose from
    answer: The text of the right option
    claim: The claim, which is shown after the question
    text_evidence: The text evidence, which is shown after the question
  downloads:
    reform/MOCHEG/mocheg_test_10p.json: 60_200_000
