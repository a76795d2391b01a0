include: _choice_yaml
task: reform_mp3d
dataset_name: reform_mp3d
dataset_kwargs:
  id: mp3d
  name: MP3D
  file: MP3D/mp3d_core_multiple_choice.json
  upstream: MP3D
  wording: objects
  header: {version: '2.0', split: test}
  fields: {id: question_id, image: image, question: questions, options: answer_options, answer: answer}
  answer_is_index: true
metadata:
  description: Choose the answer to a spatial question about an indoor scene (MP3D)
  fields:
    question_id: The question's id
    image: The image as base64, or its name in image_dir
    questions: The question, or a list of its phrasings
    answer_options: The options to choose from
    answer: The index of the right option
