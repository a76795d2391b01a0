include: [reform_scienceqa.yaml, _likelihood_yaml]
task: reform_scienceqa_likelihood
dataset_name: reform_scienceqa_likelihood
metadata:
  description: ScienceQA, answered by the likelihood of each option
