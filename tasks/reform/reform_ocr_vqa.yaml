include: _text_vqa_yaml
task: reform_ocr_vqa
dataset_name: reform_ocr_vqa
dataset_kwargs:
  id: ocr_vqa
  name: OCR-VQA
  file: OCR-VQA/ocrvqa_test_10p.json
  header: {version: '1.0', split: test}
  image_name: '{}.jpg'
metadata:
  description: Answer a question about a book's cover (OCR-VQA)
