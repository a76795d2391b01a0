include: _memory_yaml
task: bfcl_memory_kv
dataset_name: bfcl_memory_kv
dataset_kwargs:
  category: memory_kv
  result_folder: agentic/memory/kv
  tool_class: MemoryAPI_kv
  official_digest: "32d0674aad1da514"
metadata:
  description: Questions about earlier conversations, answered from a key-value memory
