include: mnms_json.yaml
task: mnms_json_structured
dataset_name: mnms_json_structured
dataset_kwargs:
  grammar: true
metadata:
  description: Plan the tool calls for a request as JSON that a grammar constrains
  needs: [grammar]
