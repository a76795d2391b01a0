include: [reform_vizwiz_singlechoice.yaml, _likelihood_yaml]
task: reform_vizwiz_singlechoice_likelihood
dataset_name: reform_vizwiz_singlechoice_likelihood
metadata:
  description: VizWiz-singleChoice, answered by the likelihood of each option
