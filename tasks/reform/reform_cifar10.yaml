include: _classification_yaml
task: reform_cifar10
dataset_name: reform_cifar10
dataset_kwargs:
  id: cifar10
  name: CIFAR10
  file: CIFAR10/cifar10_test_10p.json
  upstream: CIFAR10
  wording: classify
metadata:
  description: Choose the class of the object in a small image (CIFAR10)
  downloads:
    reform/CIFAR10/cifar10_test_10p.json: 3_330_000
