group: mnms
task:
  - mnms_json
  - mnms_code
  - mnms_step
metadata:
  description: m&ms tool planning, as the mean of its JSON, code and step-by-step forms
