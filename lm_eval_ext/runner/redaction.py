"""lm-eval copies the model's arguments into its results and its log. Keys among them are blanked."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_SECRET = (
    r"(?:key|[\w-]*(?:api|access|subscription)[_-]?key|[\w-]*secret[\w-]*|\w*password|(?:extra_|default_)?headers?"
    r"|authorization|(?:hf_|hub_|use_auth_|auth_|access_|api_|bearer_|\w*session_)?token)"
)
_NAME = re.compile(_SECRET, re.IGNORECASE)
_IN_TEXT = re.compile(rf"((?:^|[,?&])\s*{_SECRET}=)[^,&]*|(://)[^/@\s,]+(?=@)", re.IGNORECASE)
HIDDEN = "***"
# Shorter values are placeholders, and blanking them would garble messages.
SHORTEST_KEY = 4


def redact(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: HIDDEN if _NAME.fullmatch(str(key)) and not isinstance(inner, bool | None) else redact(inner)
            for key, inner in value.items()
        }
    if isinstance(value, str):
        return _IN_TEXT.sub(lambda match: (match[1] or match[2]) + HIDDEN, value)
    return value


def keys_in(value: Any, secret: bool = False) -> set[str]:
    """The values that `redact` blanks by their name. With `secret`, all values."""
    if isinstance(value, dict):
        return {key for name, inner in value.items() for key in keys_in(inner, secret or bool(_NAME.fullmatch(name)))}
    return {str(value).removeprefix("Bearer").strip()} if secret and not isinstance(value, bool | None) else set()


def without_keys(text: str, keys: Iterable[str]) -> str:
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, HIDDEN) if len(key) >= SHORTEST_KEY else text
    return redact(text)


@contextmanager
def log_without_keys(logger: str, keys: Callable[[], Iterable[str]]) -> Iterator[None]:
    def blank(record: logging.LogRecord) -> bool:
        record.msg, record.args = without_keys(record.getMessage(), keys()), ()
        return True

    logging.getLogger(logger).addFilter(blank)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(blank)
