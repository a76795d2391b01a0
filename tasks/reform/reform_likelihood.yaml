group: reform_likelihood
task:
  - reform_cg_likelihood
  - reform_fg_likelihood
  - reform_vgr_likelihood
  - reform_spatial_likelihood
  - reform_cmi_likelihood
  - reform_dialog_likelihood
metadata:
  description: ReForm-Eval by likelihood, as the mean of the six dimensions that have options
