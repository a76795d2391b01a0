group: bfcl_non_live
task:
  - bfcl_simple
  - bfcl_multiple
  - bfcl_parallel
  - bfcl_parallel_multiple
  - bfcl_irrelevance
metadata:
  description: Single-turn questions that the BFCL authors curated
  missing_as_zero: true
  weights:
    bfcl_simple: 1
    bfcl_multiple: 1
    bfcl_parallel: 1
    bfcl_parallel_multiple: 1
