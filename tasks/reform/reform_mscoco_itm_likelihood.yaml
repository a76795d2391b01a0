include: [reform_mscoco_itm.yaml, _likelihood_yaml]
task: reform_mscoco_itm_likelihood
dataset_name: reform_mscoco_itm_likelihood
metadata:
  description: MSCOCO-ITM, answered by the likelihood of each option
