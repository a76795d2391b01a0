include: _classification_yaml
task: reform_imagenet_1k
dataset_name: reform_imagenet_1k
dataset_kwargs:
  id: imagenet_1k
  name: ImageNet-1K
  file: ImageNet-1K/imagenet1k_val_10p.json
  upstream: ImageNet-1K
  wording: classify
metadata:
  description: Choose the ImageNet class of an image (ImageNet-1K)
