group: reform_fg
task:
  - reform_mscoco_mci
  - reform_mscoco_goi
  - reform_mscoco_mos
  - reform_tdiuc_color
  - reform_tdiuc_utility
  - reform_tdiuc_position
  - reform_tdiuc_detection
  - reform_tdiuc_counting
  - reform_refcoco
  - reform_mscoco_oc
metadata:
  description: Fine-grained perception, as the mean of its datasets
