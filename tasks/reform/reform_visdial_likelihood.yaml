include: [reform_visdial.yaml, _likelihood_yaml]
task: reform_visdial_likelihood
dataset_name: reform_visdial_likelihood
metadata:
  description: VisDial, answered by the likelihood of each option
