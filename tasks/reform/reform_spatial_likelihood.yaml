group: reform_spatial_likelihood
task:
  - reform_clevr_likelihood
  - reform_vsr_likelihood
  - reform_mp3d_likelihood
metadata:
  description: Spatial understanding by likelihood, as the mean of its datasets
