"""Finds the calls in a reply, and separates them from the words around them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lm_eval_ext.tool_calls.calls import MAX_REPLY_CHARACTERS, Call, too_deep
from lm_eval_ext.tool_calls.framing import beginnings, without_end, without_start
from lm_eval_ext.tool_calls.syntaxes import NoCall, Schemas, Syntax

# A reply with more false starts than this counts as malformed, which keeps the time to read it linear.
MAX_FALSE_STARTS = 100


class FoundCalls(NamedTuple):
    calls: list[Call]
    words: str
    # A call was begun that could not be read. It stays in the words.
    malformed: bool = False


@dataclass(frozen=True)
class CallFormat:
    """How one model writes its calls."""

    syntax: Syntax
    # The framing before the first call, between two calls, and after the last.
    head: str = ""
    between: str = ""
    tail: str = ""
    # The markers that the template writes only to begin a call.
    markers: tuple[str, ...] = ()

    def read(self, text: str, schemas: Schemas, position: int = 0) -> FoundCalls:
        """Returns the calls in the text from `position` on. It never raises an error, whatever the text."""
        calls: list[Call] = []
        segments: list[str] = []
        malformed, false_starts, taken = False, 0, position
        while not malformed and (start := self.syntax.start.search(text, position)):
            try:
                if len(text) > MAX_REPLY_CHARACTERS or false_starts > MAX_FALSE_STARTS:
                    raise ValueError("the reply is beyond the limits")
                found, position = self.syntax.read(text, start, schemas)
                if too_deep(found):
                    raise ValueError("the call is nested too deeply")
            except NoCall:
                false_starts, position = false_starts + 1, start.end() + 1
            except ValueError:
                malformed = True
            else:
                calls += found
                segments.append(text[taken : start.start()])
                taken = position
        words = self._words([*segments, text[taken:]])
        return FoundCalls(calls, words, malformed or any(marker in words for marker in self.markers))

    def _words(self, segments: list[str]) -> str:
        if len(segments) == 1:
            return segments[0]
        kept = []
        for index, segment in enumerate(segments):
            first, last = index == 0, index == len(segments) - 1
            words = segment if last else without_end(segment, beginnings(self.head) + beginnings(self.between))
            words = words if first else without_start(words, [self.tail] if last else [self.tail, self.between])
            if re.search(r"\w", words):
                kept.append(words.strip())
        return "\n".join(kept)


def parameter_schemas(tools: Sequence[Mapping[str, Any]]) -> Schemas:
    """Returns the schema of each parameter by tool, with the definitions that it refers to put in their place."""
    functions = (tool.get("function", tool) for tool in tools)
    roots = {function["name"]: function.get("parameters") or {} for function in functions}
    return {
        name: {key: _dereferenced(schema, root) for key, schema in (root.get("properties") or {}).items()}
        for name, root in roots.items()
    }


def _dereferenced(schema: Any, root: Mapping[str, Any], depth: int = 3) -> Any:
    """Resolves the references that decide a value's own type. The depth ends a definition that refers to itself."""
    if not isinstance(schema, Mapping) or not depth:
        return schema
    section, _, name = str(schema.get("$ref", "")).removeprefix("#/").partition("/")
    if section in ("$defs", "definitions") and name in root.get(section, {}):
        return _dereferenced(root[section][name], root, depth - 1)
    choices = {key: schema[key] for key in ("anyOf", "oneOf", "allOf") if isinstance(schema.get(key), list)}
    return {
        **schema,
        **{key: [_dereferenced(each, root, depth - 1) for each in listed] for key, listed in choices.items()},
    }
