"""Finds the language model inside a model that may also have a vision tower."""

from typing import Any

from transformers import PreTrainedModel


def text_decoder(model: Any) -> Any:
    """The language model inside a vision-language model. Any other model is its own."""
    text = model.config.get_text_config()
    if text is model.config:
        return model
    inner = (m for m in model.modules() if isinstance(m, PreTrainedModel) and type(m.config) is type(text))
    return next(inner, model)
