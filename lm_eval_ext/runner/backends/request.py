"""The records that pass between the client and a back end: one request to a model, and its completion."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from lm_eval_ext.api import Image, ToolCall
from lm_eval_ext.results.usage import Usage


@dataclass(frozen=True)
class Request:
    # The rendered text, or the messages for a chat API.
    context: Any
    # lm-eval's generation arguments.
    settings: Mapping[str, Any]
    tools: Sequence[Mapping[str, Any]] = ()
    images: Sequence[Image] = ()
    # If there is a continuation, it is scored and nothing is generated.
    continuation: str | None = None
    # The seed of a sampled request. It is the same in every run with the same `--seed`, whatever the batching.
    seed: int | None = None


@dataclass(frozen=True)
class Completion:
    # The raw text, with any special tokens that the model shows.
    text: str = ""
    cut_off: bool = False
    too_long: bool = False
    # What an API returned apart from the text.
    thinking: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    # The log-probability of a scored continuation, and its number of tokens.
    logprob: float = 0.0
    tokens: int = 0
    # These three are as in `Reply`.
    refusal: str = ""
    malformed_call: bool = False
    provider_fields: Mapping[str, Any] = field(default_factory=dict)
    # As far as the model reports it.
    usage: Usage = field(default_factory=Usage)


TOO_LONG = Completion(too_long=True)
# A back end calls this once for each request, with its index, as soon as the request ends, and on any thread.
OnFinish: TypeAlias = Callable[[int, Completion], None]
# A back end may call this after any request has ended. It returns the requests that have become ready since, which
# take the next indices and must be completed in the same call.
MoreRequests: TypeAlias = Callable[[], Sequence[Request]]


def timed(completion: Completion, seconds: float) -> Completion:
    """Returns the completion with its request and the time that it took added to its usage."""
    return replace(completion, usage=completion.usage + Usage(requests=1, seconds=round(seconds, 4)))
