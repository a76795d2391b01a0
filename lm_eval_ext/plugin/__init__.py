"""All that touches lm-eval."""
