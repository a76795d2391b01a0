include: _choice_yaml
task: reform_snli_ve
dataset_name: reform_snli_ve
dataset_kwargs:
  id: snli_ve
  name: SNLI-VE
  file: SNLI_VE/visual-entailment-matching-sampled.json
  upstream: SNLI-VE
  wording: entail
  header: {gt_info: {'0': entailment, '1': neutral, '2': contradiction}}
  fields: {image: img, answer: gt, slot: anno}
  answer_is_index: true
  instruction_is_question: true
  options: ['yes', not sure, 'no']
metadata:
  description: Say whether a photo entails a sentence (SNLI-VE)
  fields:
    img: The image as base64, or its name in image_dir
    gt: The index of the right option
    anno: The text that the instruction asks about
