include: [reform_mscoco_its.yaml, _likelihood_yaml]
task: reform_mscoco_its_likelihood
dataset_name: reform_mscoco_its_likelihood
metadata:
  description: MSCOCO-ITS, answered by the likelihood of each option
