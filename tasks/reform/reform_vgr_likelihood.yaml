group: reform_vgr_likelihood
task:
  - reform_vqa_v2_likelihood
  - reform_gqa_likelihood
  - reform_whoops_likelihood
  - reform_ok_vqa_likelihood
  - reform_scienceqa_likelihood
  - reform_vizwiz_vqa_likelihood
  - reform_viquae_likelihood
  - reform_k_viquae_likelihood
  - reform_a_okvqa_likelihood
  - reform_a_okvqra_likelihood
  - reform_a_okvqar_likelihood
  - reform_imagenetvc_likelihood
metadata:
  description: Visually grounded reasoning by likelihood, as the mean of its datasets
