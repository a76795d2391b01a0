group: bfcl_memory
task:
  - bfcl_memory_kv
  - bfcl_memory_vector
  - bfcl_memory_rec_sum
metadata:
  description: Questions about earlier conversations, with three kinds of memory
  missing_as_zero: true
