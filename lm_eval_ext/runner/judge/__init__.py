"""Loads a second model and has it rate the first model's answers."""
