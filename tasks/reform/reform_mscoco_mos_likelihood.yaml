include: [reform_mscoco_mos.yaml, _likelihood_yaml]
task: reform_mscoco_mos_likelihood
dataset_name: reform_mscoco_mos_likelihood
metadata:
  description: MSCOCO-MOS, answered by the likelihood of each option
