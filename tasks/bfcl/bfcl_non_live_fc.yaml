group: bfcl_non_live_fc
task:
  - bfcl_simple_fc
  - bfcl_multiple_fc
  - bfcl_parallel_fc
  - bfcl_parallel_multiple_fc
  - bfcl_irrelevance_fc
metadata:
  description: Single-turn questions that the BFCL authors curated (functions passed as tools)
  missing_as_zero: true
  weights:
    bfcl_simple_fc: 1
    bfcl_multiple_fc: 1
    bfcl_parallel_fc: 1
    bfcl_parallel_multiple_fc: 1
