group: bfcl_multi_turn_fc
task:
  - bfcl_multi_turn_base_fc
  - bfcl_multi_turn_miss_func_fc
  - bfcl_multi_turn_miss_param_fc
  - bfcl_multi_turn_long_context_fc
metadata:
  description: Dialogues with simulated systems, in four variants (functions passed as tools)
  missing_as_zero: true
