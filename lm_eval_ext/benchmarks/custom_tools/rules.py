"""Says how each argument is compared, from the patterns in the option `arguments`."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from lm_eval_ext.benchmarks.custom_tools.chat_logs import ChatLog
from lm_eval_ext.benchmarks.custom_tools.options import Rule
from lm_eval_ext.benchmarks.custom_tools.tools import LoggedTool, member_schemas
from lm_eval_ext.errors import InputError


class ArgumentRules:
    """An argument's path is its tool and its keys, joined by dots. The elements of a list have the list's path."""

    def __init__(self, patterns: Mapping[str, Rule]) -> None:
        # The most specific pattern comes first, since a signature does not keep the order that they were given in.
        ranked = sorted(patterns, key=lambda pattern: ("*" in pattern, -len(pattern), pattern))
        self._patterns = {pattern: patterns[pattern] for pattern in ranked}

    def at(self, path: str, inherited: Rule) -> Rule:
        """Returns the rule for a value, given the rule of the object that holds it."""
        return next((rule for pattern, rule in self._patterns.items() if _matches(path, pattern)), inherited)

    def refuse_unmatched(self, logs: Sequence[ChatLog]) -> None:
        """Refuses a pattern that names no argument, which would leave the intended one compared exactly."""
        if not self._patterns:
            return
        known: set[str] = set()
        for tool in {tool for log in logs for tool in log.tools.values()}:
            known.update(_paths(tool, tool.name, {}, [tool.schema]))
        for log in logs:
            for call in (call for turn in log.turns for call in turn.calls):
                tool = log.tools[call.name]
                known.update(_paths(tool, tool.name, call.arguments, [tool.schema]))
        for pattern in self._patterns:
            if not any(_matches(path, pattern) for path in known):
                close = sorted(path for path in known if path.endswith(f".{pattern}"))[:3]
                close = close or get_close_matches(pattern, known)
                hint = f"Did you mean {' or '.join(close)}?" if close else "Write it as TOOL.ARGUMENT or *.ARGUMENT."
                raise InputError(f"The option 'arguments' names '{pattern}', which no tool has. {hint}")


def _matches(path: str, pattern: str) -> bool:
    return fnmatchcase(path, pattern.replace("[", "[[]").replace("?", "[?]"))


def _paths(tool: LoggedTool, path: str, value: Any, schemas: list[Any]) -> Iterator[str]:
    """Yields the paths inside a value, and those that the schemas of its objects declare."""
    if isinstance(value, list):
        applying = tool.applying(schemas, value)
        for index, element in enumerate(value):
            yield from _paths(tool, path, element, member_schemas(applying, index))
    elif isinstance(value, dict):
        applying = tool.applying(schemas, value)
        for key in {*value, *(key for schema in applying for key in schema.get("properties", ()))}:
            yield f"{path}.{key}"
            yield from _paths(tool, f"{path}.{key}", value.get(key), member_schemas(applying, key))
