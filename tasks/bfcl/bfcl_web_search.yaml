group: bfcl_web_search
task:
  - bfcl_web_search_base
  - bfcl_web_search_no_snippet
metadata:
  description: Multi-hop questions, answered by web search with and without snippets
  missing_as_zero: true
