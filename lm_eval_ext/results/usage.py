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
    # The time from the start of each request, or of the batch that held it, to its end. Requests overlap.
    seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))


class Prices(msgspec.Struct, frozen=True):
    """What a provider charges, in dollars for a million tokens."""

    input: float
    output: float
    # None means that cached tokens cost as much as others.
    cached: float | None = None

    def cost(self, usage: Usage) -> float:
        cached_price = self.input if self.cached is None else self.cached
        fresh = usage.prompt_tokens - usage.cached_tokens
        return (fresh * self.input + usage.cached_tokens * cached_price + usage.output_tokens * self.output) / 1e6
