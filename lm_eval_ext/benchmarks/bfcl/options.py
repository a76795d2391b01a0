"""The options that a user can set with `--metadata '{"bfcl": {...}}'` or `--option`."""

from dataclasses import dataclass
from typing import Literal

ReplyFormat = Literal["python", "template", "tool_calls", "parsed", "hermes", "xlam", "llama31", "v1_json"]


@dataclass(frozen=True)
class BfclOptions:
    # If one of these two is None, it follows from the kind of model, or is detected from the saved replies.
    reply_format: ReplyFormat | None = None
    underscore_to_dot: bool | None = None
    search_url: str = "https://serpapi.com"
