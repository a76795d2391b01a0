include: [reform_a_okvqa.yaml, _likelihood_yaml]
task: reform_a_okvqa_likelihood
dataset_name: reform_a_okvqa_likelihood
metadata:
  description: A-OKVQA, answered by the likelihood of each option
