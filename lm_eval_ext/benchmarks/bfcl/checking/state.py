"""Compares the state of two sets of simulators, and finds the innermost value in which they differ."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lm_eval_ext.api import Difference
from lm_eval_ext.benchmarks.bfcl.explanation import clipped
from lm_eval_ext.tool_calls.calls import MAX_DEPTH

_ABSENT = object()


def state_difference(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> Difference | None:
    """Returns the first difference in a public attribute of the simulators, which are given by class name."""
    for name, instance in expected.items():
        for attribute, wanted in vars(instance).items():
            if not attribute.startswith("_") and _differ(wanted, found := getattr(actual[name], attribute, None)):
                return _narrowed(f"{name}.{attribute}", wanted, found)
    return None


def _narrowed(where: str, expected: Any, actual: Any) -> Difference:
    for _ in range(MAX_DEPTH):
        wanted, found = _parts(expected), _parts(actual)
        steps = wanted | found if type(expected) is type(actual) else {}
        pairs = ((step, wanted.get(step, _ABSENT), found.get(step, _ABSENT)) for step in steps)
        if not (inner := next((pair for pair in pairs if _differ(pair[1], pair[2])), None)):
            break
        step, expected, actual = inner
        where += step
    return Difference(where, _shown(expected), _shown(actual))


def _parts(value: Any) -> dict[str, Any]:
    """Returns what a value holds, by the text that selects each part."""
    if isinstance(value, dict | list):
        return {f"[{key!r}]": part for key, part in (value.items() if isinstance(value, dict) else enumerate(value))}
    # The file system's folders have `contents`, and its files have `content`.
    if hasattr(value, "content"):
        return {"": value.content}
    return _parts(value.contents) if hasattr(value, "contents") else {}


def _differ(expected: Any, actual: Any) -> bool:
    with suppress(RecursionError):  # A folder can be copied into itself.
        return bool(actual != expected)
    return True


def _shown(value: Any) -> str:
    with suppress(RecursionError, ValueError):
        return "absent" if value is _ABSENT else clipped(repr(value))
    return "too large to show"
