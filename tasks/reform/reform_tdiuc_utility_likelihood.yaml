include: [reform_tdiuc_utility.yaml, _likelihood_yaml]
task: reform_tdiuc_utility_likelihood
dataset_name: reform_tdiuc_utility_likelihood
metadata:
  description: TDIUC-Utility, answered by the likelihood of each option
