"""Tells an API's errors apart, and retries those that pass."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential, wait_random
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from lm_eval_ext.logs import log

# The seconds that one request may spend waiting for a rate limit to pass.
RATE_LIMIT_PATIENCE = 15 * 60
LONGEST_BACKOFF = 60
# A busy server gets this many retries for each that `max_retries` allows, which by default take two minutes.
BUSY_RETRIES = 4


class Fault(Enum):
    RATE_LIMIT = auto()
    # The server is overloaded or restarting.
    BUSY = auto()
    # The requests in flight share one context, and together they have filled it.
    CROWDED = auto()
    NO_CONNECTION = auto()
    TIMEOUT = auto()
    # An internal error, or an answer that holds no reply.
    SERVER = auto()
    # The prompt and the limit on new tokens are more than the model takes.
    OVERFLOW = auto()
    # The limit on new tokens leaves no room for a reply.
    OUT_OF_TOKENS = auto()
    MALFORMED_CALL = auto()
    # The server objects to something in this request.
    BAD_REQUEST = auto()
    # No request can succeed, as with a wrong key or an empty account.
    FATAL = auto()


_LIMIT = r"max_?(new_|completion_|output_?)?tokens"
# Servers use the same status for different faults, so their words decide. The first match holds.
_WORDINGS = {
    Fault.CROWDED: r"context size has been exceeded",
    Fault.OUT_OF_TOKENS: rf"output limit was reached|{_LIMIT}.{{0,30}}(below minimum|greater than .?thinking)",
    Fault.OVERFLOW: (
        r"context.(length|size|window)|maximum (model|prompt|allowed) length|(prompt|input) is too long|`inputs` tokens"
        rf"|max_model_len|input token count|allowed number of output tokens|range of {_LIMIT}"
        rf"|{_LIMIT}.{{0,30}}(too large|cannot be greater|less than|at most|exceed|above maximum|<=)"
    ),
    Fault.MALFORMED_CALL: r"MALFORMED_FUNCTION_CALL|tool_use_failed",
    Fault.RATE_LIMIT: r"rate.?limit|throttl|too many requests|resource.exhausted",
    Fault.BUSY: (
        r"overloaded|(server|model) is (busy|loading)|(service|temporarily).unavailable|try again (later|in)"
        r"|insufficient_system_resource|network_error|connection (error|reset|refused)|out of memory"
    ),
    Fault.TIMEOUT: r"timed out|deadline.exceeded",
}
# These come with the status of a rate limit, and no wait ends them.
_NO_QUOTA = re.compile(r"insufficient_quota|request too large", re.IGNORECASE)
# What follows quotes the prompt or the reply, whose words say nothing about the fault.
_QUOTATION = re.compile(r"failed to parse|error parsing tool call|failed_generation|\Winput\W{1,2}:", re.IGNORECASE)
# With status 413, the request alone exceeds the account's rate limit.
_PER_MINUTE = re.compile(r"rate.?limit|per minute", re.IGNORECASE)
_BACKOFF = wait_exponential(multiplier=0.5, max=LONGEST_BACKOFF) + wait_random(0, 0.25)


class ApiError(Exception):
    def __init__(self, body: str, status: int | None, headers: Mapping[str, str] | None = None) -> None:
        """`status` is None if no answer came at all."""
        super().__init__(body[:1000] if status in (None, 200) else f"HTTP {status}: {body[:1000]}")
        self.retry_after = _retry_after({name.lower(): value for name, value in (headers or {}).items()})
        self.fault = _fault(str(self), status)
        if self.retry_after is not None and self.fault in (Fault.SERVER, Fault.BAD_REQUEST):
            self.fault = Fault.BUSY


def first_named(error: ApiError, names: Collection[str]) -> str | None:
    """Returns the field that an error names first. Those after it may only be quoted from the request."""
    words = (
        "stop" if word == "stop_sequences" and "stop" in names else word
        for word in re.findall(r"\w+", str(error).lower())
    )
    replaced = "max_completion_tokens" in str(error)
    return next((word for word in words if word in names and (word != "max_tokens" or replaced)), None)


def timed_out(seconds: int) -> ApiError:
    error = ApiError(f"A reply took longer than {seconds} s. Raise timeout=SECONDS among the model's arguments.", None)
    error.fault = Fault.TIMEOUT
    return error


def _fault(body: str, status: int | None) -> Fault:
    if status is None:
        return Fault.NO_CONNECTION
    if status == 408:
        return Fault.TIMEOUT
    if status == 429:
        return Fault.FATAL if _NO_QUOTA.search(body) else Fault.RATE_LIMIT
    if status in (401, 402) or (status == 413 and _PER_MINUTE.search(body)):
        return Fault.FATAL
    if status in (409, 503, 529):
        return Fault.BUSY
    own = body if "tool_use_failed" in body else _QUOTATION.split(body, maxsplit=1)[0]
    if worded := next((fault for fault, words in _WORDINGS.items() if re.search(words, own, re.IGNORECASE)), None):
        return worded
    if status > 501:  # Gateways and proxies report their own trouble so, as Cloudflare does with 520 to 524.
        return Fault.BUSY
    if status in (400, 403, 413, 422, 451):
        return Fault.BAD_REQUEST
    return Fault.FATAL if 300 <= status < 500 else Fault.SERVER


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Reads OpenAI's header in milliseconds, or else the standard one, which holds seconds or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d{1,12}(\.\d*)?", headers.get(name, "").strip()):
            return float(headers[name]) * unit
    with suppress(KeyError, InvalidHeader):
        return Retry().parse_retry_after(headers["retry-after"])
    return None


def pause(stopping: threading.Event, seconds: float) -> None:
    if stopping.wait(seconds):
        raise ApiError("The run has stopped.", None)


def with_retries(send: Callable[[], Any], max_retries: int, has_answered: bool, stopping: threading.Event) -> Any:
    """Returns the result of `send`. As in lm-eval, `max_retries` counts the first attempt too."""
    busy = 1 + BUSY_RETRIES * (max_retries - 1)
    attempts = {Fault.BUSY: busy, Fault.CROWDED: busy, Fault.SERVER: max_retries, Fault.TIMEOUT: max_retries}
    # A server that has answered before is restarting. One that never has may be a wrong address.
    attempts[Fault.NO_CONNECTION] = busy if has_answered else max_retries
    failures: Counter[Fault] = Counter()

    def error_of(state: RetryCallState) -> Any:
        return state.outcome and state.outcome.exception()

    def give_up(state: RetryCallState) -> bool:
        error = error_of(state)
        if state.idle_for + state.upcoming_sleep > RATE_LIMIT_PATIENCE:
            return True
        if error.fault is Fault.RATE_LIMIT or (error.fault is Fault.BUSY and error.retry_after is not None):
            return False
        failures[error.fault] += 1
        return failures[error.fault] >= attempts[error.fault]

    def announce(state: RetryCallState) -> None:
        if state.upcoming_sleep >= 10:
            log.warning("The API is busy or has a rate limit. A request waits %.0f s.", state.upcoming_sleep)

    passing = {Fault.RATE_LIMIT, *attempts}
    return Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.fault in passing),
        wait=lambda state: max(error_of(state).retry_after or 0, _BACKOFF(state)),
        stop=give_up,
        sleep=lambda seconds: pause(stopping, seconds),
        before_sleep=announce,
        reraise=True,
    )(send)


class Turnstile:
    """Lets requests run side by side, except for one that needs the server to itself."""

    def __init__(self) -> None:
        self._entrance, self._changed, self._inside = threading.Lock(), threading.Condition(), 0

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._entrance, self._changed:
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._entrance:
            with self._changed:
                self._changed.wait_for(lambda: not self._inside)
            yield
