group: bfcl_simple_fc
task:
  - bfcl_simple_python_fc
  - bfcl_simple_java_fc
  - bfcl_simple_javascript_fc
metadata:
  description: One call to one function in Python, Java and JavaScript (functions passed as tools)
  missing_as_zero: true
