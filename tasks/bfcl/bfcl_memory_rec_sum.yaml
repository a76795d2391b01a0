include: _memory_yaml
task: bfcl_memory_rec_sum
dataset_name: bfcl_memory_rec_sum
dataset_kwargs:
  category: memory_rec_sum
  result_folder: agentic/memory/rec_sum
  tool_class: MemoryAPI_rec_sum
  official_digest: "37758bd466d4a73f"
metadata:
  description: Questions about earlier conversations, answered from a running summary
