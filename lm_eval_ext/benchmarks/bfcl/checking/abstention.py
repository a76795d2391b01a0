"""Tells a broken call from a reply that declines to call."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from lm_eval_ext.benchmarks.bfcl.data.validation import Function

# When a request raised an exception, upstream saves a result that begins with these words.
SAVED_ERROR = "Error during inference"
_ATTEMPT = re.compile(
    r"<tool_call>|<TOOLCALL>|\[TOOL_CALLS\]|<\|python_tag\|>|<function[s =]"
    r"|\[\s{0,40}[A-Za-z_][\w.]{0,200}\("
    r"""|["'](?:name|function)["']\s{0,9}:\s{0,9}["'][^"'\n]{1,200}["']\s{0,9},\s{0,40}["'](?:arguments|parameters)"""
)
_GIVES_A_VALUE = re.compile(r"""\s*(?:\w+\s?=|["'\d])""")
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


def attempts_call(result: Any, functions: Sequence[Function]) -> bool:
    """Returns whether the reply tries to call. Prose may name a function and its parameters, but not give values."""
    if not isinstance(result, str):
        return bool(result)
    if _ATTEMPT.search(result):
        return True
    names = {spelt for function in functions for spelt in (function["name"], function["name"].replace(".", "_"))}
    parts = (result.split(f"{name}(") for name in names)
    return any(rest and (not before.strip("` \n") or any(map(_GIVES_A_VALUE.match, rest))) for before, *rest in parts)


def holds_tool_calls(result: Any) -> bool:
    """Returns whether the result lists an API's calls, readable or not. Upstream saves Claude's words as a list too."""
    return isinstance(result, list) and any(isinstance(part, dict) for part in result)


def is_saved_error(result: Any) -> bool:
    """Returns whether the result is the text of an exception, which upstream saved in place of a reply."""
    return isinstance(result, str) and result.startswith(SAVED_ERROR)
