"""Builds the grammar of `mnms_json_structured` from the tools' names and arguments."""

import json

from lm_eval_ext.benchmarks.mnms.tools import TOOLS

MAX_NODES = 10

# The parser drops backslashes and cuts the reply at `RESULT #:`, so a string may hold neither.
VALUES = r"""
text: STRING | NUMBER
integer: STRING | NUMBER
image: STRING
audio: STRING
object: STRING | record
objects: STRING | "[" (record (", " record)*)? "]"
record: "{" (field (", " field)*)? "}"
field: STRING ": " (STRING | NUMBER | "[" NUMBER (", " NUMBER)* "]")
STRING: /"[^"\\\x00-\x1f]*"/ & ~/(?s:.*)RESULT #:(?s:.*)/
NUMBER: /-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?/
"""


def plan_grammar() -> str:
    """Returns a Lark grammar for plans laid out as in the prompt's examples, with fixed ids and punctuation."""
    rules = ['start: " "? ' + _literal('{"nodes": [') + ' node0 "]}"']
    for number in range(MAX_NODES):
        rest = f' (", " node{number + 1})?' if number + 1 < MAX_NODES else ""
        opening = _literal(f'{{"id": {number}, "name": ')
        rules.append(f'node{number}: {opening} call "}}}}"{rest}')
    rules.append("call: " + "\n    | ".join(map(_call, TOOLS)))
    return "\n".join(rules) + VALUES


def _call(tool: str) -> str:
    arguments = (_literal(f'"{name}": ') + f" {kind}" for name, kind in TOOLS[tool].arguments.items())
    return _literal(f'"{tool}", "args": {{') + " " + ' ", " '.join(arguments)


def _literal(text: str) -> str:
    return json.dumps(text)
