include: [reform_k_viquae.yaml, _likelihood_yaml]
task: reform_k_viquae_likelihood
dataset_name: reform_k_viquae_likelihood
metadata:
  description: K-ViQuAE, answered by the likelihood of each option
