include: [reform_ok_vqa.yaml, _likelihood_yaml]
task: reform_ok_vqa_likelihood
dataset_name: reform_ok_vqa_likelihood
metadata:
  description: OK-VQA, answered by the likelihood of each option
