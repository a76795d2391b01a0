include: [reform_cifar10.yaml, _likelihood_yaml]
task: reform_cifar10_likelihood
dataset_name: reform_cifar10_likelihood
metadata:
  description: CIFAR10, answered by the likelihood of each option
