"""All code that patches lm-eval or uses its private names. `patches.py` lists each patch."""
