include: [reform_pets37.yaml, _likelihood_yaml]
task: reform_pets37_likelihood
dataset_name: reform_pets37_likelihood
metadata:
  description: Pets37, answered by the likelihood of each option
