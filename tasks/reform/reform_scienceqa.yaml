include: _vqa_yaml
task: reform_scienceqa
dataset_name: reform_scienceqa
dataset_kwargs:
  id: scienceqa
  name: ScienceQA
  file: ScienceQA/scienceqa_test_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '2.0', split: test}
  image_name: '{}/image.png'
metadata:
  description: Choose the answer to an illustrated school science question (ScienceQA)
