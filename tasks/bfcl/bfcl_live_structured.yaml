group: bfcl_live_structured
task:
  - bfcl_live_simple_structured
  - bfcl_live_multiple_structured
  - bfcl_live_parallel_structured
  - bfcl_live_parallel_multiple_structured
  - bfcl_live_irrelevance_structured
  - bfcl_live_relevance_structured
metadata:
  description: Single-turn requests from real users (replies held to a grammar)
  missing_as_zero: true
  pooled: true
  weights:
    bfcl_live_simple_structured: 1
    bfcl_live_multiple_structured: 1
    bfcl_live_parallel_structured: 1
    bfcl_live_parallel_multiple_structured: 1
