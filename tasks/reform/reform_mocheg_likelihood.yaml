include: [reform_mocheg.yaml, _likelihood_yaml]
task: reform_mocheg_likelihood
dataset_name: reform_mocheg_likelihood
metadata:
  description: MOCHEG, answered by the likelihood of each option
