include: [reform_refcoco.yaml, _likelihood_yaml]
task: reform_refcoco_likelihood
dataset_name: reform_refcoco_likelihood
metadata:
  description: RefCOCO, answered by the likelihood of each option
