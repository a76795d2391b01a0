include: [reform_mscoco_goi.yaml, _likelihood_yaml]
task: reform_mscoco_goi_likelihood
dataset_name: reform_mscoco_goi_likelihood
metadata:
  description: MSCOCO-GOI, answered by the likelihood of each option
