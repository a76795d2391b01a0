include: [reform_vizwiz_vqa.yaml, _likelihood_yaml]
task: reform_vizwiz_vqa_likelihood
dataset_name: reform_vizwiz_vqa_likelihood
metadata:
  description: VizWiz, answered by the likelihood of each option
