group: reform_dialog_likelihood
task:
  - reform_vqa_mt_likelihood
  - reform_visdial_likelihood
metadata:
  description: Multi-turn dialogue by likelihood, as the mean of its datasets
