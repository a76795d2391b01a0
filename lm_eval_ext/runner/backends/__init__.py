"""One back end for each kind of lm-eval model. All take the same requests and return the same completions."""

from typing import Any

from lm_eval_ext.runner.backends.base import Backend


def is_a(lm: Any, class_name: str) -> bool:
    """Checks a base class by its name, since importing lm-eval's model classes loads their libraries."""
    return any(base.__name__ == class_name for base in type(lm).__mro__)


def connect(lm: Any) -> Backend:
    if is_a(lm, "HFLM"):
        from lm_eval_ext.runner.backends.transformers_model import TransformersBackend

        return TransformersBackend(lm)
    if is_a(lm, "TemplateAPI"):
        from lm_eval_ext.runner.backends.api import ApiBackend

        return ApiBackend(lm, chat=is_a(lm, "LocalChatCompletion") or is_a(lm, "AnthropicChat"))
    return Backend(lm)
