include: [reform_mscoco_mci.yaml, _likelihood_yaml]
task: reform_mscoco_mci_likelihood
dataset_name: reform_mscoco_mci_likelihood
metadata:
  description: MSCOCO-MCI, answered by the likelihood of each option
