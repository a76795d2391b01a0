group: shopping_mmlu
task:
  - shopping_mmlu_skill1
  - shopping_mmlu_skill2
  - shopping_mmlu_skill3
  - shopping_mmlu_skill4
metadata:
  description: The mean of the four skills of online shopping
