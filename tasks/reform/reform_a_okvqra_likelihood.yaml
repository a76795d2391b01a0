include: [reform_a_okvqra.yaml, _likelihood_yaml]
task: reform_a_okvqra_likelihood
dataset_name: reform_a_okvqra_likelihood
metadata:
  description: A-OKVQRA, answered by the likelihood of each option
