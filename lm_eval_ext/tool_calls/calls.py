"""A decoded call, the ways in which decoding fails, and the limits on what is decoded."""

from typing import Any, NamedTuple

# Three times the longest recorded reply, and four times the limit on new tokens.
MAX_REPLY_CHARACTERS = 65_536
MAX_DEPTH = 64


class Call(NamedTuple):
    name: str
    arguments: dict[Any, Any]
    # Only the answers of multi-turn items have these. A model's are dropped.
    positional: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


class DecodeError(Exception):
    kind = "ast_decoder:decoder_failed"


class WrongShape(DecodeError):
    """The reply was read, and is not a list of calls."""

    kind = "ast_decoder:decoder_wrong_output_format"


class UnsafeCall(DecodeError):
    """Reading on would mean running code, or passing a limit. It is a wrong call, and so no abstention."""


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = (part.values() if isinstance(part, dict) else part for part in level if _nests(part))
        if not (level := [inner for container in containers for inner in container]):
            return False
    return True


def _nests(value: Any) -> bool:
    return isinstance(value, dict | list | tuple)
