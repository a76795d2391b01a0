group: bfcl_single_turn_structured
task:
  - bfcl_non_live_structured
  - bfcl_live_structured
metadata:
  description: All 13 single-turn categories (replies held to a grammar)
  missing_as_zero: true
  weights:
    bfcl_non_live_structured: 10
    bfcl_live_structured: 10
    bfcl_irrelevance_structured: 5
    bfcl_live_irrelevance_structured: 5
