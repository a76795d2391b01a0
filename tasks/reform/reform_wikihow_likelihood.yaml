include: [reform_wikihow.yaml, _likelihood_yaml]
task: reform_wikihow_likelihood
dataset_name: reform_wikihow_likelihood
metadata:
  description: WikiHow, answered by the likelihood of each option
