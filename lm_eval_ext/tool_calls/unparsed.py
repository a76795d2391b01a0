"""Recognises a call that a server's parser failed on and returned as text."""

import re
from collections.abc import Iterable

# What chat templates write to begin a call, and prose does not hold.
_CALL_MARKUP = re.compile(
    r"<[^<>\s]{0,20}(?:tool|function)[_▁]?calls?[^<>\s]{0,20}>|\[TOOL_CALLS\]|<\|(?:python_tag|START_ACTION)\|>"
    r"|<function=|<(?:function|invoke) name=|\bto=functions\.",
    re.IGNORECASE,
)


def is_call_left_as_text(text: str, names: Iterable[str]) -> bool:
    """Returns whether a reply to a prompt with tools is a call that no parser took, rather than words about one."""
    name = "|".join(map(re.escape, names))
    as_json = rf"""\{{.{{0,80}}["']name["']\s{{0,9}}:\s{{0,9}}["'](?:{name})["']"""
    as_code = rf"(?:{name})(?:\(\s{{0,40}}(?:\w{{1,200}}\s?=|\))|(?:\[ARGS\])?\{{)"
    opening = rf"\s{{0,40}}(?:```\w{{0,20}})?[\s\[]{{0,40}}(?:{as_json}|{as_code})"
    return bool(_CALL_MARKUP.search(text) or re.match(opening, text, re.DOTALL))
