include: _mnms_yaml
task: mnms_json
dataset_name: mnms_json
dataset_kwargs:
  plan_format: json
metadata:
  description: Plan the tool calls for a request, all at once as JSON
