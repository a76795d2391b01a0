group: reform_cg_likelihood
task:
  - reform_flowers102_likelihood
  - reform_cifar10_likelihood
  - reform_imagenet_1k_likelihood
  - reform_pets37_likelihood
  - reform_vizwiz_yesno_likelihood
  - reform_vizwiz_singlechoice_likelihood
  - reform_tdiuc_sport_likelihood
  - reform_tdiuc_scene_likelihood
  - reform_medic_likelihood
metadata:
  description: Coarse-grained perception by likelihood, as the mean of its datasets
