include: [reform_viquae.yaml, _likelihood_yaml]
task: reform_viquae_likelihood
dataset_name: reform_viquae_likelihood
metadata:
  description: ViQuAE, answered by the likelihood of each option
