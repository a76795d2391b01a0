"""The tools that a model can call in a dialogue."""
