group: bfcl_live
task:
  - bfcl_live_simple
  - bfcl_live_multiple
  - bfcl_live_parallel
  - bfcl_live_parallel_multiple
  - bfcl_live_irrelevance
  - bfcl_live_relevance
metadata:
  description: Single-turn requests from real users
  missing_as_zero: true
  pooled: true
  weights:
    bfcl_live_simple: 1
    bfcl_live_multiple: 1
    bfcl_live_parallel: 1
    bfcl_live_parallel_multiple: 1
