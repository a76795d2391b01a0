"""Tells a broken call from a reply that declines to call."""

import re
from collections.abc import Sequence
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
