include: [reform_clevr.yaml, _likelihood_yaml]
task: reform_clevr_likelihood
dataset_name: reform_clevr_likelihood
metadata:
  description: CLEVR, answered by the likelihood of each option
