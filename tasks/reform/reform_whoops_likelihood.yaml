include: [reform_whoops.yaml, _likelihood_yaml]
task: reform_whoops_likelihood
dataset_name: reform_whoops_likelihood
metadata:
  description: Whoops, answered by the likelihood of each option
