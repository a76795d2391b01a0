include: bfcl_simple_java.yaml
task: bfcl_simple_java_fc
dataset_name: bfcl_simple_java_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
