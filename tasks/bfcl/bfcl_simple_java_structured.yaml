include: bfcl_simple_java.yaml
task: bfcl_simple_java_structured
dataset_name: bfcl_simple_java_structured
dataset_kwargs:
  mode: structured
metadata:
  needs: [grammar]
