"""Builds the prompts, tools and grammars that are sent to the model."""
