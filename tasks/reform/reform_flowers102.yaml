include: _classification_yaml
task: reform_flowers102
dataset_name: reform_flowers102
dataset_kwargs:
  id: flowers102
  name: Flowers102
  file: Flowers102/flower102_val_1p.json
  upstream: Flowers102
  wording: classify
metadata:
  description: Choose the species of a flower (Flowers102)
  downloads:
    reform/Flowers102/flower102_val_1p.json: 46_200_000
