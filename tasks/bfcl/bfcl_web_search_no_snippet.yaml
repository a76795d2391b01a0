include: _web_search_yaml
task: bfcl_web_search_no_snippet
dataset_name: bfcl_web_search_no_snippet
dataset_kwargs:
  category: web_search_no_snippet
  show_snippets: false
  official_digest: "f46c54f629b9190e"
metadata:
  description: Multi-hop questions, answered with a web search that shows only titles and links
