include: _classification_yaml
task: reform_pets37
dataset_name: reform_pets37
dataset_kwargs:
  id: pets37
  name: Pets37
  file: Pets37/pets37_test_10p.json
  upstream: Pets37
  wording: classify
  example_has_prefix: false
metadata:
  description: Choose the breed of a cat or a dog (Pets37)
