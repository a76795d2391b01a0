"""Blanks keys. lm-eval copies the model's arguments into its results and its log, and servers quote a refused key."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

# A name that ends in `token` is a secret's, unless it names one of a tokenizer's tokens.
_SECRET = (
    r"(?:(?:[\w-]*[_-]|[\w-]*(?:api|access|subscription))?key|[\w-]*(?:secret[\w-]*|password|credentials?)"
    r"|(?:extra_|default_)?headers?|authorization"
    r"|(?![\w-]*(?:eos|bos|eot|pad|unk|sep|cls|mask|start|end|stop|prefix|image|special)_token)(?:[\w-]*_)?token)"
)
_NAME = re.compile(_SECRET, re.IGNORECASE)
# A key in a text is an argument with a secret name, the user and password of an address, or any value in its query,
# since gateways take keys there under names such as `code` and `sig`.
_IN_TEXT = re.compile(
    rf"(?P<name>(?:^|,)\s*{_SECRET}=)(?P<argument>[^,]*)"
    r"|(?P<scheme>://)(?P<user>[^/@\s,]+)(?=@)"
    r"|(?P<parameter>[?&](?!api-version=)[\w.-]+=)(?P<query>[^&\s,'\"()]+)",
    re.IGNORECASE,
)
HIDDEN = "***"
# Shorter values are placeholders, and blanking them would garble messages.
SHORTEST_KEY = 4
SHORTEST_VARIABLE = 8


def redact(value: Any) -> Any:
    """Returns a copy of JSON-like data with its keys blanked, by their names and by their places in texts."""
    if isinstance(value, dict):
        return {name: HIDDEN if _is_secret(name, inner) else redact(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(redact, value))
    if isinstance(value, str):
        return _IN_TEXT.sub(lambda match: (match["name"] or match["scheme"] or match["parameter"]) + HIDDEN, value)
    return value


def keys_in(value: Any, secret: bool = False) -> set[str]:
    """Returns the values that `redact` would blank. With `secret`, it returns all values."""
    if isinstance(value, Mapping):
        return {key for name, inner in value.items() for key in keys_in(inner, secret or _is_secret(name, inner))}
    if isinstance(value, list):
        return {key for inner in value for key in keys_in(inner, secret)}
    if secret and not isinstance(value, bool | None):
        return {str(value).removeprefix("Bearer").strip()}
    found = _IN_TEXT.finditer(value) if isinstance(value, str) else ()
    keys = {match["argument"] or match["query"] or (match["user"] or "").rpartition(":")[2] for match in found}
    return {spelling for key in keys for spelling in (key, unquote(key)) if key not in ("", "true", "false")}


def keys_in_environment() -> set[str]:
    """Returns the values of variables such as OPENAI_API_KEY, which lm-eval logs with a failed request's headers."""
    return {value for name, value in os.environ.items() if _NAME.fullmatch(name) and len(value) >= SHORTEST_VARIABLE}


def without_keys(text: str, keys: Iterable[str]) -> str:
    """Returns the text with the given keys blanked, and with any others that `redact` finds."""
    return redact(_blank(text, keys))


@contextmanager
def log_without_keys(logger: str, keys: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Within the block, blanks keys in what one logger writes, also from other threads."""

    def blank(record: logging.LogRecord) -> bool:
        record.msg, record.args = without_keys(record.getMessage(), keys()), ()
        return True

    logging.getLogger(logger).addFilter(blank)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(blank)


@contextmanager
def keys_hidden(keys: Set[str]) -> Iterator[None]:
    """Within the block, blanks these keys in every log record and in any error. The set may grow meanwhile."""
    make_record = logging.getLogRecordFactory()

    def make_blanked_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        with suppress(TypeError, ValueError, KeyError):  # A log call with wrong arguments is its handler's to report.
            if (hidden := _blank(message := record.getMessage(), keys)) != message:
                record.msg, record.args = hidden, None
        if record.exc_info:
            record.exc_text = _blank(logging.Formatter().formatException(record.exc_info), keys)
        return record

    logging.setLogRecordFactory(make_blanked_record)
    failed = False
    try:
        yield
    except Exception as error:
        failed = True
        if _blank_error(error, keys):
            raise
        raise RuntimeError(_blank(f"{type(error).__name__}: {error}", keys)) from None
    finally:
        # After a failure the keys stay hidden, since asyncio logs the errors of abandoned requests only later.
        if not (failed and keys):
            logging.setLogRecordFactory(make_record)


def _blank_error(error: BaseException | None, keys: Set[str]) -> bool:
    """Blanks the keys in an error and its causes. Returns False if one of them does not let its text be changed."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        if (hidden := _blank(str(error), keys)) != str(error):
            error.args = (hidden,)
            if _blank(str(error), keys) != str(error):
                return False
        error = error.__cause__ or error.__context__
    return True


def _blank(text: str, keys: Iterable[str]) -> str:
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, HIDDEN) if len(key) >= SHORTEST_KEY else text
    return text


def _is_secret(name: Any, value: Any) -> bool:
    return bool(_NAME.fullmatch(str(name))) and not isinstance(value, bool | None)
