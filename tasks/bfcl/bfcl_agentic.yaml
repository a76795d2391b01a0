group: bfcl_agentic
task:
  - bfcl_web_search
  - bfcl_memory
metadata:
  description: Memory and web search
  missing_as_zero: true
