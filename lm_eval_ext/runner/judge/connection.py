"""Checks a judge before the run, and connects to it afterwards."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from lm_eval_ext.api import Judge, Prompt, Reply, RunContext
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.generation import GenerationConfig, configure
from lm_eval_ext.runner.judge.model import JudgeModel

Respond = Callable[[Sequence[Prompt]], Sequence[Reply]]

_PROBE = Prompt([{"role": "user", "content": 'Reply with the JSON {"n": 1}'}], max_tokens=16)
_PROBE_SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 1}},
    "required": ["n"],
    "additionalProperties": False,
}
# A run checks before it loads the tested model, and again in case it was handed one.
_checked: WeakValueDictionary[int, Judge] = WeakValueDictionary()


def check_judge(judge: Judge | None) -> None:
    """Refuses a judge that cannot work, as far as that shows without loading its weights."""
    if judge is None or _checked.get(id(judge)) is judge:
        return
    model = JudgeModel(judge)
    with guarded(model):
        model.check()
        if model.remote:
            ModelClient(model.load(), single_process=True).respond([_PROBE])
    _checked[id(judge)] = judge


def connect(client: ModelClient) -> tuple[RunContext, Respond]:
    """Returns the judge's context and the function that asks it. A test request shows if it takes `response_format`."""

    def in_format(prompts: Sequence[Prompt]) -> list[Reply]:
        return client.respond([_with_response_format(prompt) for prompt in prompts])

    context = client.formatter.context()
    if context.chat_api:
        try:
            with _quiet():
                in_format([replace(_PROBE, constraint={"json_schema": _PROBE_SCHEMA})])
            return replace(context, supports_grammar=True), in_format
        except InputError:
            log.info("The judge's server did not take a response format, so its replies are not constrained.")
    return context, client.respond


def _with_response_format(prompt: Prompt) -> Prompt:
    if not prompt.constraint:
        return prompt
    schema = {"name": "review", "strict": True, "schema": prompt.constraint["json_schema"]}
    generation = {"response_format": {"type": "json_schema", "json_schema": schema}}
    return configure(replace(prompt, constraint=None), GenerationConfig(generation))


@contextmanager
def _quiet() -> Iterator[None]:
    """Silences lm-eval, which would warn of the refused test request and say that it will retry."""
    logger = logging.getLogger("lm_eval.models.api_models")
    was, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was


@contextmanager
def guarded(model: JudgeModel) -> Iterator[None]:
    """Reports any failure as the judge's, and blanks its keys in errors and logs, as servers quote a refused key."""
    make_record = logging.getLogRecordFactory()

    def without_keys(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if (hidden := model.hide_keys(message := record.getMessage())) != message:
            record.msg, record.args = hidden, None
        return record

    logging.setLogRecordFactory(without_keys)
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(model.hide_keys(f"The judge ({model.name}) cannot be used. {cause}")) from None
    finally:
        logging.setLogRecordFactory(make_record)
