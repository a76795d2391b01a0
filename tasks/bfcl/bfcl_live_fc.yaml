group: bfcl_live_fc
task:
  - bfcl_live_simple_fc
  - bfcl_live_multiple_fc
  - bfcl_live_parallel_fc
  - bfcl_live_parallel_multiple_fc
  - bfcl_live_irrelevance_fc
  - bfcl_live_relevance_fc
metadata:
  description: Single-turn requests from real users (functions passed as tools)
  missing_as_zero: true
  pooled: true
  weights:
    bfcl_live_simple_fc: 1
    bfcl_live_multiple_fc: 1
    bfcl_live_parallel_fc: 1
    bfcl_live_parallel_multiple_fc: 1
