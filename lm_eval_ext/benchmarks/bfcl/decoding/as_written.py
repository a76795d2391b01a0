"""Relates a local model's text to upstream's result files and decoders, for `score_upstream` and `export`."""

import re
from typing import Any

from lm_eval_ext.benchmarks.bfcl.decoding.json_calls import MISTRAL_TOKEN, parse_mistral
from lm_eval_ext.benchmarks.bfcl.options import ReplyFormat
from lm_eval_ext.tool_calls.calls import too_deep

# Servers remove the special tokens, such as `<|tool_call|>`, that some templates put around calls.
_OUTER_TOKENS = re.compile(r"\A\s*<\|\w{1,40}\|>|<\|\w{1,40}\|>\s*\Z")
_NAME = r'"name"\s{0,9}:\s{0,9}"[^"]{1,200}"\s{0,9},\s{0,40}'
# The group that matches first in a reply names the format. `other` is a tag for which upstream has no decoder here.
_OPENER = re.compile(
    rf"(?P<parsed>{re.escape(MISTRAL_TOKEN)})"
    r"|(?P<hermes><tool_call>\s{0,40}\{)"
    rf'|(?P<llama31>{_NAME}"parameters")'
    rf'|(?P<xlam>{_NAME}"arguments")'
    r"|(?P<python>\[\s{0,40}[A-Za-z_][\w.]{0,200}\()"
    r"|(?P<other><[^\s<>]|\[[A-Z_]{4,40}\]|>>>)"
)
_FORMATS: dict[str | None, ReplyFormat] = {
    "parsed": "parsed",
    "hermes": "hermes",
    "llama31": "llama31",
    "xlam": "xlam",
    "python": "python",
}


def saved_form(text: str, reply_format: ReplyFormat) -> Any:
    """Returns a local model's reply to a prompt with tools, as upstream's result files hold it."""
    is_mistrals = reply_format == "parsed" or (reply_format == "template" and MISTRAL_TOKEN in text)
    result = parse_mistral(text) if is_mistrals else _OUTER_TOKENS.sub("", text)
    return text if too_deep(result) else result


def upstream_format(result: Any) -> ReplyFormat | None:
    """Returns the format of upstream's decoder for a saved reply that makes a call, or None if it has none."""
    if not isinstance(result, str):
        return "parsed"
    opener = _OPENER.search(result)
    return _FORMATS.get(opener.lastgroup) if opener else None
