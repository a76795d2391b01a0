"""Generation requests: their settings, the choice of each token, stop strings, grammars and speculative decoding."""
