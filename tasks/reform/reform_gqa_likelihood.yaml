include: [reform_gqa.yaml, _likelihood_yaml]
task: reform_gqa_likelihood
dataset_name: reform_gqa_likelihood
metadata:
  description: GQA, answered by the likelihood of each option
