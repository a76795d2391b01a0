include: _vqa_yaml
task: reform_k_viquae
dataset_name: reform_k_viquae
dataset_kwargs:
  id: k_viquae
  name: K-ViQuAE
  file: K-ViQuAE/kviquae_test_10p.json
  upstream: KVQA
  wording: knowledge
  header: {version: '2.0', split: test}
  appended: {Context: context}
  trim_appended: true
metadata:
  description: Choose the answer to a question about a named entity, given a passage (K-ViQuAE)
  fields:
    question_id: The question's id
    image_id: The image as base64, or its name in image_dir
    question: The question, or a list of its phrasings
    answer_options: The options to choose from
    answer: The text of the right option
    context: The context, which is shown after the question
