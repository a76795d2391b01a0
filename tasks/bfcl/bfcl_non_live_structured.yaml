group: bfcl_non_live_structured
task:
  - bfcl_simple_structured
  - bfcl_multiple_structured
  - bfcl_parallel_structured
  - bfcl_parallel_multiple_structured
  - bfcl_irrelevance_structured
metadata:
  description: Single-turn questions that the BFCL authors curated (replies held to a grammar)
  missing_as_zero: true
  weights:
    bfcl_simple_structured: 1
    bfcl_multiple_structured: 1
    bfcl_parallel_structured: 1
    bfcl_parallel_multiple_structured: 1
