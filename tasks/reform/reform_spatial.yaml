group: reform_spatial
task:
  - reform_clevr
  - reform_vsr
  - reform_mp3d
metadata:
  description: Spatial understanding, as the mean of its datasets
