include: _classification_yaml
task: reform_vizwiz_singlechoice
dataset_name: reform_vizwiz_singlechoice
dataset_kwargs:
  id: vizwiz_singlechoice
  name: VizWiz-singleChoice
  file: VizWiz/vizwiz_singleChoice_val_10p.json
  upstream: VizWiz
  wording: classify
metadata:
  description: Choose the quality flaw of a blind user's photo (VizWiz-singleChoice)
