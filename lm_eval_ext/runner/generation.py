"""Settles the generation settings of each prompt: the task file's, then the prompt's own, then the user's."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lm_eval_ext.api import Message, Prompt
from lm_eval_ext.api.task import DEFAULT_DATE
from lm_eval_ext.catalog.task_definition import THINKING_TOKENS
from lm_eval_ext.errors import InputError

# lm-eval's default, for a task file that sets no limit.
DEFAULT_MAX_TOKENS = 256
_LENGTH_NAMES = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")


@dataclass(frozen=True)
class GenerationConfig:
    """The settings that hold for every prompt of a task."""

    # What the user set. It wins over the prompt's own settings.
    overrides: Mapping[str, Any] = field(default_factory=dict)
    system: str | None = None
    thinking_tokens: int = THINKING_TOKENS
    # The task file's `generation_kwargs`. They hold where neither the user nor the prompt sets a value.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    date: datetime.date = DEFAULT_DATE

    def __post_init__(self) -> None:
        for name, value in (*self.defaults.items(), *self.overrides.items()):
            if name in _LENGTH_NAMES and (type(value) is not int or value < 1):
                raise InputError(f"The generation setting {name} must be a whole number above 0, not {value!r}.")
            if name == "temperature" and not (isinstance(value, int | float) and value >= 0):
                raise InputError(f"The generation setting {name} must be a number from 0 up, not {value!r}.")


@dataclass(frozen=True)
class ConfiguredPrompt(Prompt):
    """A prompt with all its generation settings filled in."""

    max_tokens: int = DEFAULT_MAX_TOKENS
    sampling: Mapping[str, Any] = field(default_factory=dict)
    thinking_tokens: int = THINKING_TOKENS
    date: datetime.date = DEFAULT_DATE

    @property
    def messages(self) -> Sequence[Message]:
        return [{"role": "user", "content": self.content}] if isinstance(self.content, str) else self.content


def configure(prompt: Prompt, config: GenerationConfig) -> ConfiguredPrompt:
    stop = config.overrides.get("until", prompt.stop or config.defaults.get("until"))
    changes: dict[str, Any] = {
        "content": _with_system(prompt.content, config.system),
        "max_tokens": _length(config.overrides) or prompt.max_tokens or _length(config.defaults) or DEFAULT_MAX_TOKENS,
        "stop": [stop] if isinstance(stop, str) else list(stop or ()),
    }
    return ConfiguredPrompt(
        **vars(prompt) | changes, sampling=_sampling(config), thinking_tokens=config.thinking_tokens, date=config.date
    )


def _length(settings: Mapping[str, Any]) -> int | None:
    """Of several names for the limit, the last one wins, so that `--gen_kwargs` wins over a task file."""
    return next((settings[name] for name in reversed(list(settings)) if name in _LENGTH_NAMES), None)


def _sampling(config: GenerationConfig) -> dict[str, Any]:
    """The order of the keys is part of the keys of `--use_cache`, so the user's come first."""
    sampling: dict[str, Any] = {}
    for settings in (config.overrides, config.defaults):
        sampling |= {key: value for key, value in settings.items() if key not in (*sampling, *_LENGTH_NAMES, "until")}
        if "temperature" in sampling:
            sampling.setdefault("do_sample", sampling["temperature"] > 0)
    # APIs go by the temperature alone.
    sampling["temperature"] = sampling.get("temperature", 1.0) if sampling.setdefault("do_sample", False) else 0.0
    return sampling


def _with_system(content: str | Sequence[Message], system: str | None) -> str | list[Message]:
    if isinstance(content, str):
        return f"{system}\n\n{content}" if system else content
    messages = list(content)  # The benchmark may go on to extend its own list.
    if system:
        own = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
        messages.insert(0, {"role": "system", "content": "\n\n".join([system, *own])})
    return messages
