include: _choice_yaml
task: reform_mscoco_oc
dataset_name: reform_mscoco_oc
dataset_kwargs:
  id: mscoco_oc
  name: MSCOCO-OC
  shape: pooled_choice
  file: MSCOCO/object-counting-all.json
  upstream: MSCOCO
  wording: classify
  first_id: 1
  fields: {image: Image_ID, question: Question, answer: Answer}
  pool: MSCOCO/objectCounting_answer_list/answer_list.json
metadata:
  description: Choose the number of objects of a class in a photo (MSCOCO-OC)
  fields:
    Image_ID: The image as base64, or its name in image_dir
    Question: The question, or a list of its phrasings
    Answer: The text of the right option
    choice: The answers that distractors are drawn from, in the pool file
  downloads:
    reform/MSCOCO/object-counting-all.json: 122_000_000
