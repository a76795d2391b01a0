group: reform_dialog
task:
  - reform_vqa_mt
  - reform_visdial
metadata:
  description: Multi-turn dialogue, as the mean of its datasets
