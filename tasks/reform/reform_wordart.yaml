include: _scene_text_yaml
task: reform_wordart
dataset_name: reform_wordart
dataset_kwargs:
  id: wordart
  name: WordArt
  file: WordArt/wordart_core_open_ended.json
  upstream: WordArt
  header: {version: '2.0', split: test}
metadata:
  description: Read artistic lettering (WordArt)
  downloads:
    reform/WordArt/wordart_core_open_ended.json: 37_500_000
