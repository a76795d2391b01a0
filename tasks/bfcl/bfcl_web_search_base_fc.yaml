include: bfcl_web_search_base.yaml
task: bfcl_web_search_base_fc
dataset_name: bfcl_web_search_base_fc
dataset_kwargs:
  mode: fc
metadata:
  version: 2
  needs: [tools, "key:SERPAPI_API_KEY", "extra:web"]
