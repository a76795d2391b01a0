"""The limits on a plan's size, and the errors that a malformed plan causes."""

from typing import Any

# These limits are far above any real plan, which has a few nodes and may quote a news article.
MAX_PLAN_CHARS = 100_000
MAX_DEPTH = 50
_LISTS = (list, tuple, set, frozenset)

# Python raises these when a model's JSON or program has the wrong shape.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, SyntaxError, RecursionError, MemoryError)


def check_size(plan: Any) -> None:
    """Raises `ValueError` if the plan is too long or too deeply nested."""
    # A program can put one list twice into the next, so a value may be far larger than its memory. The walk stops
    # early.
    waiting, size = [(plan, 0)], 0
    while waiting:
        value, depth = waiting.pop()
        inner = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, _LISTS) else ()
        size += len(inner) + (len(value) if isinstance(value, str | bytes) else 0)
        for part in inner:
            if isinstance(part, str):
                size += len(part)
            else:
                waiting.append((part, depth + 1))
        if size > MAX_PLAN_CHARS:
            raise ValueError(f"it is longer than {MAX_PLAN_CHARS} characters")
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
