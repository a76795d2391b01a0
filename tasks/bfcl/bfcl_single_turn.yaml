group: bfcl_single_turn
task:
  - bfcl_non_live
  - bfcl_live
metadata:
  description: All 13 single-turn categories
  missing_as_zero: true
  weights:
    bfcl_non_live: 10
    bfcl_live: 10
    bfcl_irrelevance: 5
    bfcl_live_irrelevance: 5
