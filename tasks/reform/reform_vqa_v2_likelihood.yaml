include: [reform_vqa_v2.yaml, _likelihood_yaml]
task: reform_vqa_v2_likelihood
dataset_name: reform_vqa_v2_likelihood
metadata:
  description: VQA v2, answered by the likelihood of each option
