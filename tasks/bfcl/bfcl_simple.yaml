group: bfcl_simple
task:
  - bfcl_simple_python
  - bfcl_simple_java
  - bfcl_simple_javascript
metadata:
  description: One call to one function in Python, Java and JavaScript
  missing_as_zero: true
