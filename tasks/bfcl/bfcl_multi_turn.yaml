group: bfcl_multi_turn
task:
  - bfcl_multi_turn_base
  - bfcl_multi_turn_miss_func
  - bfcl_multi_turn_miss_param
  - bfcl_multi_turn_long_context
metadata:
  description: Dialogues with simulated systems, in four variants
  missing_as_zero: true
