"""Refuses a model that cannot take a task, from its class, config and tokenizer alone.

This runs before any data is downloaded or any weights are loaded. What it cannot find out, the runner checks later.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval.api.registry import get_model

from lm_eval_ext import catalog
from lm_eval_ext.api.conversation import UNKNOWN_CALL_FORMAT
from lm_eval_ext.errors import InputError
from lm_eval_ext.plugin.task import PackTask
from lm_eval_ext.runner.task_run import text_only_error

_LOADING_ARGUMENTS = ("revision", "subfolder", "trust_remote_code", "token", "cache_dir", "gguf_file")


def refuse_unsuitable_model(model: Any, model_args: Mapping[str, Any], tasks: Sequence[PackTask]) -> None:
    """`model` is what `simple_evaluate` takes: the name of a model class, or a model."""

    def first_that_needs(need: str) -> str | None:
        return next((task.task_name for task in tasks if need in task.definition.metadata.needs), None)

    vision, tools, grammar = map(first_that_needs, ("vision", "tools", "grammar"))
    if not (vision or tools or grammar):
        return
    model_class = get_model(model) if isinstance(model, str) else type(getattr(model, "lm", model))
    bases = {base.__name__ for base in model_class.__mro__}
    if not bases & {"HFLM", "VLLM", "SGLangLM"}:
        return
    if vision and not (
        _takes_images(model_class, bases, model_args) if isinstance(model, str) else getattr(model, "MULTIMODAL", False)
    ):
        raise text_only_error(vision)
    if grammar and "HFLM" in bases and "EngineLM" not in bases and not all(task.optional for task in tasks):
        named = [task.task_name for task in tasks if "grammar" in task.definition.metadata.needs and not task.optional]
        if named:
            raise InputError(f"{named[0]} constrains its replies, which this model class cannot. Use gaudi_hf or vllm.")
    problem = _why_no_tools(model_args) if tools and isinstance(model, str) else None
    # A user who names the format of the calls does not need the template to show it.
    if problem == UNKNOWN_CALL_FORMAT and any(task.definition.options.get("reply_format") for task in tasks):
        return
    if tools and problem:
        raise InputError(f"{tools} passes tools, and this model {problem}.{_other_forms(tools)}")


def _other_forms(name: str) -> str:
    """Returns a sentence that names the tasks which ask the same questions without native tools, if there are any."""
    stem = name.removesuffix("_fc")
    others = [other for other in (stem, f"{stem}_structured") if other != name and other in catalog.pack_files()]
    return f" Run {' or '.join(others)} instead." if others else ""


def _takes_images(model_class: type, bases: set[str], model_args: Mapping[str, Any]) -> bool:
    if "EngineLM" not in bases:
        return bool(getattr(model_class, "MULTIMODAL", False))
    from lm_eval_ext.models.vision.lm import has_vision

    config = _load("AutoConfig", model_args.get("pretrained"), model_args)
    return config is None or (has_vision(config) and model_args.get("vision") is not False)


def _why_no_tools(model_args: Mapping[str, Any]) -> str | None:
    from lm_eval_ext.runner.chat.tool_support import why_no_tools

    tokenizer = _load("AutoTokenizer", model_args.get("tokenizer") or model_args.get("pretrained"), model_args)
    if tokenizer is None:
        return None
    if not tokenizer.chat_template and hasattr(
        _load("AutoConfig", model_args.get("pretrained"), model_args), "vision_config"
    ):
        return None  # The template may belong to the processor.
    arguments = dict(model_args.get("chat_template_args") or {})
    if model_args.get("enable_thinking") is not None:
        arguments.setdefault("enable_thinking", model_args["enable_thinking"])
    return why_no_tools(tokenizer, arguments)


def _load(auto_class: str, name: Any, model_args: Mapping[str, Any]) -> Any:
    """Returns a checkpoint's config or tokenizer, or None if it does not load. Loading the model then says why."""
    import transformers

    from lm_eval_ext.models.loading.default import DEFAULT_MODEL

    passed = {"trust_remote_code": False} | {key: model_args[key] for key in _LOADING_ARGUMENTS if key in model_args}
    if "revision" in passed:
        passed["revision"] = str(passed["revision"])
    try:
        return getattr(transformers, auto_class).from_pretrained(name or DEFAULT_MODEL, **passed)
    except Exception:
        return None
