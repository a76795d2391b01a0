"""The options that a user can set with `--metadata '{"bfcl": {...}}'` or `--option`."""

from dataclasses import dataclass
from typing import Literal

ReplyFormat = Literal["python", "tool_calls", "parsed", "hermes", "xlam", "llama31", "v1_json"]


@dataclass(frozen=True)
class BfclOptions:
    # If one of these two is None, it is detected from the model's chat template or from the saved replies.
    reply_format: ReplyFormat | None = None
    underscore_to_dot: bool | None = None
    search_url: str = "https://serpapi.com"
