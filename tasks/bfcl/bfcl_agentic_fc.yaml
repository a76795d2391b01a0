group: bfcl_agentic_fc
task:
  - bfcl_web_search_fc
  - bfcl_memory_fc
metadata:
  description: Memory and web search (functions passed as tools)
  missing_as_zero: true
