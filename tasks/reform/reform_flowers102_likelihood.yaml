include: [reform_flowers102.yaml, _likelihood_yaml]
task: reform_flowers102_likelihood
dataset_name: reform_flowers102_likelihood
metadata:
  description: Flowers102, answered by the likelihood of each option
