group: bfcl_memory_fc
task:
  - bfcl_memory_kv_fc
  - bfcl_memory_vector_fc
  - bfcl_memory_rec_sum_fc
metadata:
  description: Questions about earlier conversations, with three kinds of memory (functions passed as tools)
  missing_as_zero: true
