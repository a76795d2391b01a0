group: reform_cmi
task:
  - reform_mscoco_itm
  - reform_mscoco_its
  - reform_wikihow
  - reform_winoground
  - reform_snli_ve
  - reform_mocheg
metadata:
  description: Cross-modal inference, as the mean of its datasets
