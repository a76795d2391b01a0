include: [reform_imagenet_1k.yaml, _likelihood_yaml]
task: reform_imagenet_1k_likelihood
dataset_name: reform_imagenet_1k_likelihood
metadata:
  description: ImageNet-1K, answered by the likelihood of each option
