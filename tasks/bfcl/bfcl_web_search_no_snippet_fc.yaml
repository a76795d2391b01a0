include: bfcl_web_search_no_snippet.yaml
task: bfcl_web_search_no_snippet_fc
dataset_name: bfcl_web_search_no_snippet_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools, "key:SERPAPI_API_KEY", "extra:web"]
