group: reform
task:
  - reform_cg
  - reform_fg
  - reform_stp
  - reform_vgr
  - reform_spatial
  - reform_cmi
  - reform_desc
  - reform_dialog
metadata:
  description: ReForm-Eval, as the mean of its eight dimensions of vision-language ability
