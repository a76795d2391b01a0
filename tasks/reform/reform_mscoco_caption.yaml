include: _caption_yaml
task: reform_mscoco_caption
dataset_name: reform_mscoco_caption
dataset_kwargs:
  id: mscoco_caption
  name: MSCOCO
  file: MSCOCO/captions-sampled.json
  upstream: MSCOCO
  wording: caption
  header: {dataset_name: mscoco}
generation_kwargs:
  max_gen_toks: 12
metadata:
  description: Write a caption for an everyday photo (MSCOCO)
  items: 500
  downloads:
    reform/MSCOCO/captions-sampled.json: 108_000_000
