include: [reform_winoground.yaml, _likelihood_yaml]
task: reform_winoground_likelihood
dataset_name: reform_winoground_likelihood
metadata:
  description: Winoground, answered by the likelihood of each option
