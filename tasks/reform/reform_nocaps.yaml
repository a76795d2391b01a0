include: _caption_yaml
task: reform_nocaps
dataset_name: reform_nocaps
dataset_kwargs:
  id: nocaps
  name: NoCaps
  file: NoCaps/captions-sampled.json
  upstream: NoCaps
  wording: caption
  header: {dataset_name: nocaps}
generation_kwargs:
  max_gen_toks: 14
metadata:
  description: Write a caption for a photo of objects that MSCOCO lacks (NoCaps)
