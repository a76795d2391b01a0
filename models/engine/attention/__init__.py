"""Attention over a packed step: the hook into transformers, which tokens see which slots, and the arithmetic."""
