include: _custom_tools_yaml
task: custom_tools_structured
dataset_name: custom_tools_structured
dataset_kwargs: {structured: true}
metadata:
  description: Your own chat logs with tools, with the tools in the prompt and the reply held to a grammar
  needs: [grammar]
