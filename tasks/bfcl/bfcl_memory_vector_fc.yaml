include: bfcl_memory_vector.yaml
task: bfcl_memory_vector_fc
dataset_name: bfcl_memory_vector_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
