include: _core_choice_yaml
task: reform_mscoco_mci
dataset_name: reform_mscoco_mci
dataset_kwargs:
  id: mscoco_mci
  name: MSCOCO-MCI
  file: MSCOCO/mci_core_multiple_choice.json
  upstream: MSCOCO
  wording: objects
  header: {version: '2.0', split: val2017}
metadata:
  description: Choose the classes of object that a photo holds (MSCOCO-MCI)
  downloads:
    reform/MSCOCO/mci_core_multiple_choice.json: 81_400_000
