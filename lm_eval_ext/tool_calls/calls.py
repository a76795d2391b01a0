"""A decoded call, the ways in which decoding fails, and the limits on what is decoded."""

from typing import Any, NamedTuple

# This is three times the longest reply in BFCL's recorded runs.
MAX_REPLY_CHARACTERS = 65_536
MAX_DEPTH = 64


class Call(NamedTuple):
    """A function call whose arguments are decoded into Python values."""

    name: str
    arguments: dict[Any, Any]
    # Only `literal_call` fills in positional arguments. The other decoders drop them.
    positional: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


class DecodeError(Exception):
    """The reply is not in the expected format."""


class WrongShape(DecodeError):
    """The reply is valid in its syntax, but it is not a list of calls."""


class UnsafeCall(DecodeError):
    """Decoding the reply would run code or exceed a limit. It counts as a wrong call, never as declining to call."""


def too_deep(value: Any) -> bool:
    """Returns whether the value is nested more than `MAX_DEPTH` levels deep."""
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = (part.values() if isinstance(part, dict) else part for part in level if _nests(part))
        if not (level := [inner for container in containers for inner in container]):
            return False
    return True


def _nests(value: Any) -> bool:
    return isinstance(value, dict | list | tuple)
