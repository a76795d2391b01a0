include: [reform_mscoco_oc.yaml, _likelihood_yaml]
task: reform_mscoco_oc_likelihood
dataset_name: reform_mscoco_oc_likelihood
metadata:
  description: MSCOCO-OC, answered by the likelihood of each option
