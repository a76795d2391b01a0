group: reform_desc
task:
  - reform_mscoco_caption
  - reform_textcaps
  - reform_nocaps
  - reform_flickr30k
metadata:
  description: Visual description, as the mean of its datasets
