include: [reform_tdiuc_scene.yaml, _likelihood_yaml]
task: reform_tdiuc_scene_likelihood
dataset_name: reform_tdiuc_scene_likelihood
metadata:
  description: TDIUC-Scene, answered by the likelihood of each option
