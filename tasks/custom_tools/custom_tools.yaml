include: _custom_tools_yaml
task: custom_tools
dataset_name: custom_tools
metadata:
  description: Your own chat logs with tools, asked through the model's own way of calling them
  needs: [tools]
