group: bfcl_web_search_fc
task:
  - bfcl_web_search_base_fc
  - bfcl_web_search_no_snippet_fc
metadata:
  description: Multi-hop questions, answered by web search with and without snippets (functions passed as tools)
  missing_as_zero: true
