include: [reform_tdiuc_color.yaml, _likelihood_yaml]
task: reform_tdiuc_color_likelihood
dataset_name: reform_tdiuc_color_likelihood
metadata:
  description: TDIUC-Color, answered by the likelihood of each option
