group: reform_stp
task:
  - reform_grounded_ic15
  - reform_ic15
  - reform_grounded_coco_text
  - reform_coco_text
  - reform_grounded_textocr
  - reform_textocr
  - reform_cute80
  - reform_iiit5k
  - reform_wordart
  - reform_funsd
  - reform_poie
  - reform_sroie
  - reform_textvqa
  - reform_docvqa
  - reform_ocr_vqa
metadata:
  description: Scene text perception, as the mean of its datasets
