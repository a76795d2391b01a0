"""One call of a model, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from lm_eval_ext.api import Image, ToolCall


@dataclass(frozen=True)
class Request:
    # Text, or messages for a chat API.
    context: Any
    # lm-eval's generation arguments.
    settings: Mapping[str, Any]
    tools: Sequence[Mapping[str, Any]] = ()
    pictures: Sequence[Image] = ()
    # Where given, it is scored and nothing is generated.
    continuation: str | None = None


@dataclass(frozen=True)
class Completion:
    # With special tokens, where the model shows them.
    text: str = ""
    cut_off: bool = False
    too_long: bool = False
    # What an API returned apart from the text.
    thinking: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    # Of a continuation.
    logprob: float = 0.0
    tokens: int = 0


TOO_LONG = Completion(too_long=True)
# Called once for each request, with its index, as soon as it ends.
Finished: TypeAlias = Callable[[int, Completion], None]
