include: _caption_yaml
task: reform_textcaps
dataset_name: reform_textcaps
dataset_kwargs:
  id: textcaps
  name: TextCaps
  file: TextCaps/captions-sampled.json
  upstream: TextCaps
  wording: text_caption
  header: {dataset_name: textcaps}
generation_kwargs:
  max_gen_toks: 15
metadata:
  description: Write a caption that uses the text in a photo (TextCaps)
  downloads:
    reform/TextCaps/captions-sampled.json: 120_000_000
