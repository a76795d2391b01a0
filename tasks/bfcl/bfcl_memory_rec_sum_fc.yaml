include: bfcl_memory_rec_sum.yaml
task: bfcl_memory_rec_sum_fc
dataset_name: bfcl_memory_rec_sum_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools]
