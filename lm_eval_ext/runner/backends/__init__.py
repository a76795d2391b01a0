"""One back end for each kind of lm-eval model. All take the same requests and return the same completions."""

from typing import Any

from lm_eval_ext.runner.backends.base import Backend


def is_a(lm: Any, class_name: str) -> bool:
    """Checks a base class by its name, since importing lm-eval's model classes loads their libraries."""
    return any(base.__name__ == class_name for base in type(lm).__mro__)


def default_batch_size(model_name: str) -> str | int | None:
    """Returns the batch size for a `--model` whose user gave none, or None if lm-eval's default of 1 suits it."""
    return "auto" if model_name in ("vllm", "vllm-vlm", "sglang") else None


def connect(lm: Any) -> Backend:
    if is_a(lm, "HFLM"):
        from lm_eval_ext.runner.backends.transformers_model import TransformersBackend

        return TransformersBackend(lm)
    if is_a(lm, "VLLM"):
        from lm_eval_ext.runner.backends.vllm_engine import VllmBackend

        return VllmBackend(lm)
    if is_a(lm, "SGLangLM"):
        from lm_eval_ext.runner.backends.sglang_engine import SglangBackend

        return SglangBackend(lm)
    if is_a(lm, "LiteLLMChatCompletion"):
        from lm_eval_ext.runner.backends.litellm_api import LiteLLMBackend

        return LiteLLMBackend(lm, chat=True)
    if is_a(lm, "AnthropicChat"):
        from lm_eval_ext.runner.backends.anthropic_api import AnthropicBackend

        return AnthropicBackend(lm, chat=True)
    if is_a(lm, "TemplateAPI"):
        from lm_eval_ext.runner.backends.api import ApiBackend

        return ApiBackend(lm, chat=is_a(lm, "LocalChatCompletion"))
    return Backend(lm)
