include: _single_turn_yaml
task: bfcl_simple_javascript
dataset_name: bfcl_simple_javascript
dataset_kwargs:
  category: simple_javascript
  kind: simple
  language: javascript
  result_folder: non_live
  official_digest: "eb6d200f9a73376d"
metadata:
  description: One call to the one JavaScript function on offer
  items: 50
