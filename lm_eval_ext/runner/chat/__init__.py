"""Renders messages through a model's chat template, and parses the text that the model writes back."""
