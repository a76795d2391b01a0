include: [reform_tdiuc_counting.yaml, _likelihood_yaml]
task: reform_tdiuc_counting_likelihood
dataset_name: reform_tdiuc_counting_likelihood
metadata:
  description: TDIUC-Counting, answered by the likelihood of each option
