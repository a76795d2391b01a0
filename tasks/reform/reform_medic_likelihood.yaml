include: [reform_medic.yaml, _likelihood_yaml]
task: reform_medic_likelihood
dataset_name: reform_medic_likelihood
metadata:
  description: MEDIC, answered by the likelihood of each option
