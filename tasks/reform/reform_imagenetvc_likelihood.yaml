include: [reform_imagenetvc.yaml, _likelihood_yaml]
task: reform_imagenetvc_likelihood
dataset_name: reform_imagenetvc_likelihood
metadata:
  description: ImageNetVC, answered by the likelihood of each option
