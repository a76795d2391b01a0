group: reform_cmi_likelihood
task:
  - reform_mscoco_itm_likelihood
  - reform_mscoco_its_likelihood
  - reform_wikihow_likelihood
  - reform_winoground_likelihood
  - reform_snli_ve_likelihood
  - reform_mocheg_likelihood
metadata:
  description: Cross-modal inference by likelihood, as the mean of its datasets
