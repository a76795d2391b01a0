include: [reform_tdiuc_detection.yaml, _likelihood_yaml]
task: reform_tdiuc_detection_likelihood
dataset_name: reform_tdiuc_detection_likelihood
metadata:
  description: TDIUC-Detection, answered by the likelihood of each option
