include: _memory_yaml
task: bfcl_memory_vector
dataset_name: bfcl_memory_vector
dataset_kwargs:
  category: memory_vector
  result_folder: agentic/memory/vector
  tool_class: MemoryAPI_vector
  official_digest: "ee2ef6bc7bb83a14"
metadata:
  description: Questions about earlier conversations, answered from a vector memory
  downloads:
    bfcl-eval: 1925664
    sentence-transformers/all-MiniLM-L6-v2: 91335288
