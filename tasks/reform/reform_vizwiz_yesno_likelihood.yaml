include: [reform_vizwiz_yesno.yaml, _likelihood_yaml]
task: reform_vizwiz_yesno_likelihood
dataset_name: reform_vizwiz_yesno_likelihood
metadata:
  description: VizWiz-yesno, answered by the likelihood of each option
