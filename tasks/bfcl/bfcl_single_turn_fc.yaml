group: bfcl_single_turn_fc
task:
  - bfcl_non_live_fc
  - bfcl_live_fc
metadata:
  description: All 13 single-turn categories (functions passed as tools)
  missing_as_zero: true
  weights:
    bfcl_non_live_fc: 10
    bfcl_live_fc: 10
    bfcl_irrelevance_fc: 5
    bfcl_live_irrelevance_fc: 5
