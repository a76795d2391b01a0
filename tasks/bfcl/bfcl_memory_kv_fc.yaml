include: bfcl_memory_kv.yaml
task: bfcl_memory_kv_fc
dataset_name: bfcl_memory_kv_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
