include: _bfcl_yaml
task: bfcl_v1_simple
dataset_name: bfcl_v1_simple
dataset_kwargs:
  category: v1_simple
  kind: v1
  official_digest: "1fe5bc0a5542cc99"
metadata:
  description: The simple category of BFCL v1, as the .txt team's fork ran it
  items: 400
  downloads:
    bfcl-v1: 311420
  fields:
    question: The user's request, as text
    function: The one function on offer, with a name, a description and parameters
    FUNCTION_NAME: On the same line of the file in possible_answer/, the accepted values of each parameter
