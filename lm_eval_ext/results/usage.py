"""Counts the tokens and the time that requests took."""

import operator

import msgspec


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    """The usage of one request, item or task. As in OpenAI's API, the second of each pair is part of the first."""

    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    thinking_tokens: int = 0
    requests: int = 0
    # The time from sending each request to its end. In a batch, requests overlap.
    seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))
