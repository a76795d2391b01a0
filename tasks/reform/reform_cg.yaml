group: reform_cg
task:
  - reform_flowers102
  - reform_cifar10
  - reform_imagenet_1k
  - reform_pets37
  - reform_vizwiz_yesno
  - reform_vizwiz_singlechoice
  - reform_tdiuc_sport
  - reform_tdiuc_scene
  - reform_medic
metadata:
  description: Coarse-grained perception, as the mean of its datasets
