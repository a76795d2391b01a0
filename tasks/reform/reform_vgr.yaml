group: reform_vgr
task:
  - reform_vqa_v2
  - reform_gqa
  - reform_whoops
  - reform_ok_vqa
  - reform_scienceqa
  - reform_vizwiz_vqa
  - reform_viquae
  - reform_k_viquae
  - reform_a_okvqa
  - reform_a_okvqra
  - reform_a_okvqar
  - reform_imagenetvc
metadata:
  description: Visually grounded reasoning, as the mean of its datasets
