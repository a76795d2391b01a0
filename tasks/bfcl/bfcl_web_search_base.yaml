include: _web_search_yaml
task: bfcl_web_search_base
dataset_name: bfcl_web_search_base
dataset_kwargs:
  category: web_search_base
  show_snippets: true
  official_digest: "3b3314320fbc710d"
metadata:
  description: Multi-hop questions, answered with a web search that shows snippets
