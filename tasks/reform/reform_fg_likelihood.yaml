group: reform_fg_likelihood
task:
  - reform_mscoco_mci_likelihood
  - reform_mscoco_goi_likelihood
  - reform_mscoco_mos_likelihood
  - reform_tdiuc_color_likelihood
  - reform_tdiuc_utility_likelihood
  - reform_tdiuc_position_likelihood
  - reform_tdiuc_detection_likelihood
  - reform_tdiuc_counting_likelihood
  - reform_refcoco_likelihood
  - reform_mscoco_oc_likelihood
metadata:
  description: Fine-grained perception by likelihood, as the mean of its datasets
