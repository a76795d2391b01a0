include: [reform_snli_ve.yaml, _likelihood_yaml]
task: reform_snli_ve_likelihood
dataset_name: reform_snli_ve_likelihood
metadata:
  description: SNLI-VE, answered by the likelihood of each option
