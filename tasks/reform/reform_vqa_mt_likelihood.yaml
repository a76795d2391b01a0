include: [reform_vqa_mt.yaml, _likelihood_yaml]
task: reform_vqa_mt_likelihood
dataset_name: reform_vqa_mt_likelihood
metadata:
  description: VQA-MT, answered by the likelihood of each option
