include: [reform_a_okvqar.yaml, _likelihood_yaml]
task: reform_a_okvqar_likelihood
dataset_name: reform_a_okvqar_likelihood
metadata:
  description: A-OKVQAR, answered by the likelihood of each option
