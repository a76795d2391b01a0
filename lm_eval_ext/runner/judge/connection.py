"""Checks a judge before the run, and connects to it afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from lm_eval_ext.api import Judge, Prompt, RunContext
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.runner.backends.api import ApiBackend
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.judge.model import JudgeModel
from lm_eval_ext.runner.redaction import keys_hidden, without_keys

_PROBE = Prompt([{"role": "user", "content": 'Reply with the JSON {"n": 1}'}], max_tokens=16)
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


def connect(client: ModelClient) -> RunContext:
    """Finds out what the judge supports, and returns its context."""
    if isinstance(client.backend, ApiBackend):
        # A judge's constraints are all JSON schemas, which more servers take than grammars.
        client.backend.supports_grammar = client.backend.takes_json_schema()
        if not client.backend.supports_grammar:
            log.info("The judge's server did not take a response format, so its replies are not constrained.")
    return client.formatter.context()


@contextmanager
def guarded(model: JudgeModel) -> Iterator[None]:
    """Reports any failure as the judge's, and blanks its keys in errors and logs, as servers quote a refused key."""
    try:
        with keys_hidden(model.keys):
            yield
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(without_keys(f"The judge ({model.name}) cannot be used. {cause}", model.keys)) from None
