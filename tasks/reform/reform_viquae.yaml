include: _vqa_yaml
task: reform_viquae
dataset_name: reform_viquae
dataset_kwargs:
  id: viquae
  name: ViQuAE
  file: ViQuAE/viquae_test_10p.json
  upstream: VQA
  wording: vqa
  header: {version: '1.0', split: test}
metadata:
  description: Choose the answer to a question about a pictured named entity (ViQuAE)
