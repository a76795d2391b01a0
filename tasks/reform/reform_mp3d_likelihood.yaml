include: [reform_mp3d.yaml, _likelihood_yaml]
task: reform_mp3d_likelihood
dataset_name: reform_mp3d_likelihood
metadata:
  description: MP3D, answered by the likelihood of each option
