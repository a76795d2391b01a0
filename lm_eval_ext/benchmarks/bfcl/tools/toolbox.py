"""Runs a model's calls on the tools of one conversation. Only the tools' public methods can be called."""

import decimal
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from copy import deepcopy
from functools import cache
from inspect import signature
from typing import Any

from lm_eval_ext.tool_calls.calls import Call

MAX_CALLS = 10_000
MAX_DIGITS = 4000
MAX_FILES = 10_000
MAX_MEMORY_CHARACTERS = 1_000_000


class Toolbox:
    def __init__(self, instances: Mapping[str, Any], error_prefix: str = "") -> None:
        self.instances = instances
        self.error_prefix = error_prefix
        self.calls = 0
        self.owners = {
            name: instance
            for instance in instances.values()
            for name, member in vars(type(instance)).items()
            if callable(member) and not name.startswith("_")
        }

    def run(self, call: Call, max_calls: int = MAX_CALLS) -> str:
        """Runs a call, and returns its result or error as the model reads it. `max_calls` limits the conversation."""
        # The mathematical tools set the precision of the whole process.
        mpmath = sys.modules["mpmath"] if "MathAPI" in self.instances else None
        with decimal.localcontext(), mpmath.workdps(15) if mpmath else nullcontext():
            try:
                return _shown(self._value(call, max_calls))
            except Exception as error:  # The model is shown the error, and may try again.
                return f"{self.error_prefix}{error}"

    def _value(self, given: Any, max_calls: int) -> Any:
        if isinstance(given, dict):
            return {key: self._value(value, max_calls) for key, value in given.items()}
        if not isinstance(given, Call):
            return deepcopy(given)
        self.calls += 1
        if self.calls > max_calls:
            raise ValueError(f"a conversation may make {max_calls} calls")
        if not isinstance(given.name, str) or given.name not in self.owners:
            raise NameError(f"name '{str(given.name).partition('.')[0]}' is not defined")
        owner, arguments = self.owners[given.name], self._value(given.arguments, max_calls)
        if given.name in _TOO_COSTLY and _TOO_COSTLY[given.name](owner, arguments):
            raise ValueError("the result would be too large")
        defaults = _mutable_defaults(getattr(type(owner), given.name), len(given.positional))
        return getattr(owner, given.name)(*deepcopy(given.positional), **deepcopy(defaults) | arguments)


@cache
def _mutable_defaults(method: Callable[..., Any], positional: int) -> dict[str, Any]:
    """Returns the mutable default arguments. They must be copied, or `post_tweet` would share its lists among items."""
    named = list(signature(method).parameters.values())[1 + positional :]
    return {parameter.name: parameter.default for parameter in named if isinstance(parameter.default, list | dict)}


def _shown(result: Any) -> str:
    if type(result) is dict:
        with suppress(TypeError, ValueError):
            return json.dumps(result)
    return str(result)


def _too_many_digits(digits: Any) -> bool:
    with suppress(TypeError, ValueError):
        return abs(float(digits)) > MAX_DIGITS
    return False


def _huge_power(_: Any, arguments: Mapping[str, Any]) -> bool:
    base, exponent = arguments.get("base"), arguments.get("exponent")
    return isinstance(base, int) and isinstance(exponent, int) and exponent * (base.bit_length() - 1) > 4 * MAX_DIGITS


def _too_many_files(file_system: Any, _: Mapping[str, Any]) -> bool:
    """Returns whether the file system is at its limit. Each copy of a folder can double its size."""
    found = [file_system.root]
    for node in found:
        found += getattr(node, "contents", {}).values()
        if len(found) > MAX_FILES:
            return True
    return False


def _huge_replacement(memory: Any, arguments: Mapping[str, Any]) -> bool:
    """Returns whether the memory would outgrow its limit. An empty `old_text` matches between every two characters."""
    old, new = str(arguments.get("old_text")), str(arguments.get("new_text"))
    return len(memory.memory) + memory.memory.count(old) * len(new) > MAX_MEMORY_CHARACTERS


_TOO_COSTLY: dict[str, Callable[[Any, Mapping[str, Any]], bool]] = {
    "power": _huge_power,
    "logarithm": lambda _, arguments: _too_many_digits(arguments.get("precision")),
    "square_root": lambda _, arguments: _too_many_digits(arguments.get("precision")),
    "round_number": lambda _, arguments: _too_many_digits(arguments.get("decimal_places")),
    "memory_replace": _huge_replacement,
    "cp": _too_many_files,
}
