"""Learns a model's call format from the text that its chat template writes for made-up calls."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

from lm_eval_ext.tool_calls.call_format import CallFormat, parameter_schemas
from lm_eval_ext.tool_calls.calls import Call
from lm_eval_ext.tool_calls.framing import ANY, MARKER, common_end, common_start, from_last_marker, pattern
from lm_eval_ext.tool_calls.literals import JSON, PYTHON, Notation
from lm_eval_ext.tool_calls.syntaxes import NAME, ElementCalls, HeaderCalls, ObjectCalls, PythonCalls, TaggedCalls

# Returns what the model would write to make the calls, with `ANY` for their ids, or "" if the template cannot.
Write: TypeAlias = Callable[[Sequence[Call]], str]

FUNCTION, _OTHER_FUNCTION = "probe_first", "probe_second"
_KEY, _OTHER_KEY, _VALUE, _OTHER_VALUE = "probe_a", "probe_b", "ProbeOne", "ProbeTwo"
PROBE_CALL = Call(FUNCTION, {_KEY: _VALUE, _OTHER_KEY: _OTHER_VALUE})
# A format is accepted only if it reads back these values, each of which has the type that its key names.
_HARD_VALUES = {
    "array": ["a b", 2],
    "boolean": True,
    "integer": 7311,
    "number": -1.5,
    "object": {"inner": {"list": [False, "007"]}},
    "string": "007",
}
_HARD_CALL = Call(_OTHER_FUNCTION, {f"an_{kind}": value for kind, value in _HARD_VALUES.items()})


def _tool(name: str, types: dict[str, str]) -> dict[str, Any]:
    properties: dict[str, Any] = {key: {"type": kind, "description": "-"} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": []}
    return {"type": "function", "function": {"name": name, "description": "-", "parameters": schema}}


PROBE_TOOLS = [
    _tool(FUNCTION, {_KEY: "string", _OTHER_KEY: "string"}),
    _tool(_OTHER_FUNCTION, {f"an_{kind}": kind for kind in _HARD_VALUES}),
]


def learn_format(write: Write, other_framing: str = "") -> CallFormat | None:
    """Returns the format that reads back what `write` writes, or None. `other_framing` is that of other turns."""
    text = write([PROBE_CALL])
    if not (FUNCTION in text.partition(_KEY)[0] + text.partition(_OTHER_VALUE)[2] and _OTHER_VALUE in text):
        return None
    for learn in (_with_objects, _with_python, _with_elements, _with_tags):
        if found := learn(text, write):
            markers = [marker for marker in MARKER.findall(found.head) if marker not in other_framing + found.tail]
            found = replace(found, markers=tuple(markers))
            if _reads_back(found, write):
                return found
    return None


def _reads_back(call_format: CallFormat, write: Write) -> bool:
    schemas = parameter_schemas(PROBE_TOOLS)
    for calls in ([PROBE_CALL], [_HARD_CALL], [PROBE_CALL, _HARD_CALL]):
        text = write(calls)
        found = call_format.read(text.replace(ANY, "call00000"), schemas)
        # Some templates write one call a turn.
        if (found.calls != calls or found.malformed) and (len(calls) == 1 or "7311" in text):
            return False
    return True


def _with_objects(text: str, write: Write) -> CallFormat | None:
    """Learns a format whose arguments are one object."""
    quoted = re.search(rf"{_KEY}\W*?:\s*(\S+?){_VALUE}\1", text)
    for notation in (JSON, PYTHON, *([Notation(False, quoted[1])] if quoted else ())):
        for start, value, end in _literals(text, notation):
            if value == PROBE_CALL.arguments:
                return _with_header(text[:start], text[end:], notation, write)
            entry = value[0] if isinstance(value, list) and value else value
            if arguments_path := _path(entry, PROBE_CALL.arguments):
                head, name_path = text[:start], _path(entry, FUNCTION)
                syntax = ObjectCalls(
                    object_start(head, listed=entry is not value),
                    name_path,
                    arguments_path,
                    # Models that announce their calls with nothing also write them as Python does.
                    notation if head.strip() else replace(notation, strict=False),
                    omits_empty_arguments=arguments_path[-1] not in write([Call(FUNCTION, {})]),
                )
                return CallFormat(syntax, head, text[end:] + head, text[end:])
    return None


def object_start(head: str, listed: bool) -> re.Pattern[str]:
    """Returns what finds an object, or a list of them, after this framing."""
    opening = r"""(?=(?:\[\s*)?\{\s*["'])"""
    if not head.strip():
        return re.compile(opening)
    # A reply that is nothing but the list needs no marker.
    alone = rf"|\A\s*(?=\[){opening}" if listed else ""
    return re.compile(rf"(?P<marker>{pattern(from_last_marker(head))})\s*{alone}")


def _literals(text: str, notation: Notation) -> Iterator[tuple[int, Any, int]]:
    for bracket in re.finditer(r"[\[{]", text):
        with suppress(ValueError):
            yield bracket.start(), *notation.read(text, bracket.start())


def _path(value: Any, wanted: Any) -> tuple[str, ...]:
    for key, inner in value.items() if isinstance(value, dict) else ():
        if inner == wanted:
            return (key,)
        if rest := _path(inner, wanted):
            return (key, *rest)
    return ()


def _with_header(before: str, tail: str, notation: Notation, write: Write) -> CallFormat:
    head, _, middle = before.rpartition(FUNCTION)
    head, between, opener = _around_name(head, tail, write)
    # Models vary what stands between the name and its last marker, such as an id or a content type.
    closer = rf"[^{{]{{0,100}}?{pattern(from_last_marker(middle))}" if MARKER.search(middle) else pattern(middle)
    announced = "" if MARKER.search(head + middle) else r"(?=\{)"
    untyped = f"{notation.quote}7311" in write([_HARD_CALL]) if notation.quote else False
    start = re.compile(rf"{opener}\s*{NAME}(?![\w./-])\s*{closer}\s*{announced}")
    return CallFormat(HeaderCalls(start, notation, untyped), head, between, tail)


def _around_name(head: str, tail: str, write: Write) -> tuple[str, str, str]:
    """Returns the framing before the first name and between two calls, and the pattern that precedes every name."""
    head = head.replace(FUNCTION, ANY)
    two = write([PROBE_CALL, PROBE_CALL._replace(name=_OTHER_FUNCTION)])
    between = two.partition(_OTHER_VALUE)[2].partition(_KEY)[0].rpartition(_OTHER_FUNCTION)[0]
    # What closes the last value and the arguments is no part of the framing.
    closing = write([PROBE_CALL]).partition(_OTHER_VALUE)[2].removesuffix(tail)
    between = between.removeprefix(closing).replace(_OTHER_FUNCTION, ANY)
    if shared := (common_end(head, between) if between else head).strip():
        return head, between, pattern(from_last_marker(shared))
    # The first call's opener is in the prompt.
    return head, between, rf"(?:\A|{pattern(from_last_marker(between))})" if between.strip() else r"\A"


def _with_python(text: str, write: Write) -> CallFormat | None:
    found = re.fullmatch(rf"(.*?)(\[\s*)?{FUNCTION}\(\s*{_KEY}\s*=.*{_OTHER_VALUE}\W*?\)[\s,]*\]?(.*)", text, re.DOTALL)
    if not found:
        return None
    head, bracket, tail = found[1], r"\[\s*" if found[2] else "", found[3]
    marker = rf"(?P<marker>{pattern(from_last_marker(head))})\s*" if head.strip() else ""
    # Without a marker or a bracket, only a call that begins a line is told from prose.
    opener = f"(?:{marker})?{bracket}" if bracket else marker or "(?m:^)"
    untyped = bool(re.search("[\"']7311", write([_HARD_CALL])))
    syntax = PythonCalls(re.compile(rf"{opener}{NAME}\("), bare_strings=f"={_VALUE}" in text, untyped=untyped)
    return CallFormat(syntax, head, tail + head, tail)


def _with_elements(text: str, write: Write) -> CallFormat | None:
    found = re.fullmatch(rf"(.*){FUNCTION}(.*?)<{_KEY}>{_VALUE}(.*?)</{_KEY}>.*</{_OTHER_KEY}>(.*)", text, re.DOTALL)
    if not found:
        return None
    head, after_name, prefix, tail = found.groups()
    head, between, opener = _around_name(head, tail, write)
    start = re.compile(rf"{opener}\s*{NAME}(?![\w./-]){pattern(after_name.removesuffix(prefix))}")
    return CallFormat(ElementCalls(start, re.compile(rf"\s*{_call_end(tail)}"), prefix), head, between, tail)


def _call_end(tail: str) -> str:
    marker = MARKER.search(tail)
    return pattern(tail[: marker.end()] if marker else tail) or r"\Z"


def _with_tags(text: str, write: Write) -> CallFormat | None:
    found = re.fullmatch(rf"(.*){FUNCTION}(.*?){_KEY}(.*?){_VALUE}(.*){_OTHER_KEY}.*?{_OTHER_VALUE}(.*)", text, re.S)
    if not found:
        return None
    head, after_name, string_opener, separator, ending = found.groups()
    key_opener = common_end(after_name, separator)
    value_closer = _whole_tags(common_start(separator, ending), separator.removesuffix(key_opener))
    key_opener = separator.removeprefix(value_closer)
    if not (value_closer.strip() and key_opener.strip()):
        return None
    tail = ending.removeprefix(value_closer)
    head, between, opener = _around_name(head, tail, write)
    name_closer = after_name.removesuffix(key_opener.lstrip())
    call_end = _call_end(tail)
    argument = rf"\s*{pattern(key_opener)}(?P<key>[^\n<>]{{1,200}}?)(?:{_value_openers(string_opener, write)})"
    syntax = TaggedCalls(
        re.compile(rf"{opener}\s*{NAME}(?![\w./-]){pattern(name_closer)}"),
        re.compile(argument),
        re.compile(rf"{pattern(value_closer)}(?=\s*(?:{pattern(key_opener)}|{call_end}))"),
        re.compile(rf"\s*{call_end}"),
        (string_opener.removeprefix(string_opener.rstrip()), value_closer.removesuffix(value_closer.lstrip())),
    )
    return CallFormat(syntax, head, between, tail)


def _whole_tags(closer: str, shortest: str) -> str:
    """The closer of a value ends with a whole tag, though the tags that follow it may begin alike."""
    return max(closer[: closer.rfind(">") + 1], shortest.rstrip(), key=len)


def _value_openers(string_opener: str, write: Write) -> str:
    """Returns the pattern between a key and its value, which in some formats states the value's type."""
    text = write([_HARD_CALL])
    starts = {"array": r"\[", "boolean": "[Tt]rue", "integer": "7311", "number": "-1", "object": r"\{"}
    openers = (re.search(rf"an_{kind}(.*?){start}", text, re.DOTALL) for kind, start in starts.items())
    others = {pattern(found[1]) for found in openers if found} - {pattern(string_opener)}
    if not others:
        return pattern(string_opener)
    return f"(?P<string>{pattern(string_opener)})|(?P<other>{'|'.join(sorted(others))})"


def described_format(prompt: str) -> CallFormat | None:
    """Returns the format that a prompt asks for in words. This is for templates that never write a call."""
    if "[AVAILABLE_TOOLS]" in prompt:
        return CallFormat(ObjectCalls(object_start("[TOOL_CALLS]", listed=True)), "[TOOL_CALLS]")
    if '{"name": function name, "parameters"' in prompt:
        return CallFormat(ObjectCalls(object_start("", listed=True), arguments_path=("parameters",), notation=PYTHON))
    if '"arguments"' not in prompt and "JSON list" not in prompt:
        return None
    if "<tool_call>" in prompt:
        head, tail = "<tool_call>\n", "\n</tool_call>"
        return CallFormat(ObjectCalls(object_start(head, listed=False)), head, tail + head, tail)
    head = next((marker for marker in MARKER.findall(prompt) if "call" in marker.lower()), "")
    return CallFormat(ObjectCalls(object_start("", listed=True)), head)
