"""Decodes the function calls in a model's reply, for any benchmark or metric. A reply is parsed and never run."""
