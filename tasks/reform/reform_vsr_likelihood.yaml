include: [reform_vsr.yaml, _likelihood_yaml]
task: reform_vsr_likelihood
dataset_name: reform_vsr_likelihood
metadata:
  description: VSR, answered by the likelihood of each option
