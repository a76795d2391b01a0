include: _mnms_yaml
task: mnms_step
dataset_name: mnms_step
dataset_kwargs:
  plan_format: step
  # Every step after the first is a follow-up. This is the budget in upstream's README, whose default of 0 allows one step.
  max_reply: 10
metadata:
  description: Plan the tool calls for a request, one JSON step in each reply
