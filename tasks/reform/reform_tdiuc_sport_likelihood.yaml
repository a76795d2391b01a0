include: [reform_tdiuc_sport.yaml, _likelihood_yaml]
task: reform_tdiuc_sport_likelihood
dataset_name: reform_tdiuc_sport_likelihood
metadata:
  description: TDIUC-Sport, answered by the likelihood of each option
