include: _single_turn_yaml
task: bfcl_simple_java
dataset_name: bfcl_simple_java
dataset_kwargs:
  category: simple_java
  kind: simple
  language: java
  result_folder: non_live
  official_digest: "0b19602becc9b8ed"
metadata:
  description: One call to the one Java method on offer
  items: 100
