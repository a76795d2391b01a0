"""The `gaudi_hf` model. Its class, `GaudiHF`, extends `VisionLM`, which extends `EngineLM` and so lm-eval's `HFLM`."""
