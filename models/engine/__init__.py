"""The inference engine: it runs many requests through an unmodified transformers model, with continuous batching.

`core` holds the loop, and `scheduler` decides what goes into each step. A step is one forward pass. A slot is the place
of one token's keys and values in the KV cache. A row is one token of a step. docs/engine.md maps the files.
"""
