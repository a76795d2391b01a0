include: [reform_tdiuc_position.yaml, _likelihood_yaml]
task: reform_tdiuc_position_likelihood
dataset_name: reform_tdiuc_position_likelihood
metadata:
  description: TDIUC-Position, answered by the likelihood of each option
