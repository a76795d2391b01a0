"""Finds, converts and identifies checkpoints."""
