include: _dialog_yaml
task: reform_vqa_mt
dataset_name: reform_vqa_mt
dataset_kwargs:
  id: vqa_mt
  name: VQA-MT
  file: VisDial/VQA_MultiTurn_v1.0.json
  header: {version: v2.0_MultiRound, split: COCO_val2014}
  image_name: 'COCO_val2014_{:0>12}.jpg'
metadata:
  description: Choose the answers to several questions about one photo, turn by turn (VQA-MT)
  downloads:
    reform/VisDial/VQA_MultiTurn_v1.0.json: 204_000_000
