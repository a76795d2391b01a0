group: bfcl
task:
  - bfcl_non_live
  - bfcl_live
  - bfcl_multi_turn
  - bfcl_agentic
metadata:
  description: The Berkeley Function Calling Leaderboard's total, v4
  missing_as_zero: true
  weights:
    bfcl_non_live: 10
    bfcl_live: 10
    bfcl_irrelevance: 5
    bfcl_live_irrelevance: 5
    bfcl_multi_turn: 30
    bfcl_agentic: 40
