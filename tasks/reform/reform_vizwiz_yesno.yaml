include: _classification_yaml
task: reform_vizwiz_yesno
dataset_name: reform_vizwiz_yesno
dataset_kwargs:
  id: vizwiz_yesno
  name: VizWiz-yesno
  file: VizWiz/vizwiz_yesno_val_10p.json
  upstream: VizWiz
  wording: classify
metadata:
  description: Say whether a blind user's photo has a given quality flaw (VizWiz-yesno)
