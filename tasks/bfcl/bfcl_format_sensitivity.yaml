include: _v4_yaml
task: bfcl_format_sensitivity
dataset_name: bfcl_format_sensitivity
dataset_kwargs:
  category: format_sensitivity
  kind: format_sensitivity
  result_folder: format_sensitivity
  official_digest: "a7aaab20d5711486"
metric_list:
  - metric: max_delta_points
    description: The range of the accuracies of the 26 styles, in percentage points
    higher_is_better: false
  - metric: std_points
    description: The standard deviation of the accuracies of the 26 styles, in percentage points
    higher_is_better: false
metadata:
  description: Single-turn questions, each asked in 26 styles of prompt and reply
  items: 200
  fields:
    CATEGORY: The ids of the questions to take from that single-turn Python category
