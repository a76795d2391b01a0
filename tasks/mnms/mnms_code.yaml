include: _mnms_yaml
task: mnms_code
dataset_name: mnms_code
dataset_kwargs:
  plan_format: code
metadata:
  description: Plan the tool calls for a request as a Python function
