group: bfcl_fc
task:
  - bfcl_non_live_fc
  - bfcl_live_fc
  - bfcl_multi_turn_fc
  - bfcl_agentic_fc
metadata:
  description: The Berkeley Function Calling Leaderboard's total, v4 (functions passed as tools)
  missing_as_zero: true
  weights:
    bfcl_non_live_fc: 10
    bfcl_live_fc: 10
    bfcl_irrelevance_fc: 5
    bfcl_live_irrelevance_fc: 5
    bfcl_multi_turn_fc: 30
    bfcl_agentic_fc: 40
