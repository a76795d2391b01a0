include: _single_turn_yaml
task: bfcl_simple_python
dataset_name: bfcl_simple_python
dataset_kwargs:
  category: simple_python
  kind: simple
  result_folder: non_live
  official_digest: "48ef70757f468b65"
metadata:
  description: One call to the one Python function on offer
  items: 400
