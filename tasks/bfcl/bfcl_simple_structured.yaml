group: bfcl_simple_structured
task:
  - bfcl_simple_python_structured
  - bfcl_simple_java_structured
  - bfcl_simple_javascript_structured
metadata:
  description: One call to one function in Python, Java and JavaScript (replies held to a grammar)
  missing_as_zero: true
