include: _dialog_yaml
task: reform_visdial
dataset_name: reform_visdial
dataset_kwargs:
  id: visdial
  name: VisDial
  file: VisDial/Visdial_1.0_val_v1.2.json
  header: {version: lvlm_1.2, split: val2018}
  image_name: 'VisualDialog_val2018_{:0>12}.jpg'
metadata:
  description: Choose the answer in each round of a dialogue about a photo (VisDial)
  downloads:
    reform/VisDial/Visdial_1.0_val_v1.2.json: 449_000_000
