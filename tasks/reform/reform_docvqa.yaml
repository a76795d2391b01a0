include: _text_vqa_yaml
task: reform_docvqa
dataset_name: reform_docvqa
dataset_kwargs:
  id: docvqa
  name: DocVQA
  file: DocVQA/docvqa_val_10p.json
  header: {version: '1.0', split: val}
metadata:
  description: Answer a question about a scanned document (DocVQA)
  downloads:
    reform/DocVQA/docvqa_val_10p.json: 463_000_000
