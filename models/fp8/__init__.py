"""FP8 quantization: `recipe` reads the options, `conversion` acts on them, and `inc` and `cuda` call libraries."""
