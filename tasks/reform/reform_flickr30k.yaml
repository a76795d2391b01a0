include: _caption_yaml
task: reform_flickr30k
dataset_name: reform_flickr30k
dataset_kwargs:
  id: flickr30k
  name: Flickr30K
  file: Flickr30K/captions-sampled.json
  upstream: Flickr30K
  wording: caption
  header: {dataset_name: flickr30k}
generation_kwargs:
  max_gen_toks: 16
metadata:
  description: Write a caption for a photo of people and their activities (Flickr30K)
  downloads:
    reform/Flickr30K/captions-sampled.json: 17_700_000
