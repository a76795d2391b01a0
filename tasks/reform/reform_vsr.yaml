include: _core_choice_yaml
task: reform_vsr
dataset_name: reform_vsr
dataset_kwargs:
  id: vsr
  name: VSR
  file: VSR/vsr_core_multiple_choice.json
  upstream: VSR
  wording: objects
  header: {version: '2.0', split: test}
  option_suffix: .
metadata:
  description: Choose the spatial relation between two objects in a photo (VSR)
  downloads:
    reform/VSR/vsr_core_multiple_choice.json: 23_400_000
