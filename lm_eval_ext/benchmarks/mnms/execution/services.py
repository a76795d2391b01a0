"""Calls to web services: keys from the environment, time-outs, retries, and replies cached on disk."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from lm_eval_ext import __version__
from lm_eval_ext.benchmarks.mnms.execution.backend import ToolResult
from lm_eval_ext.benchmarks.mnms.execution.outages import Outage
from lm_eval_ext.benchmarks.mnms.execution.queries import NoMatch, Query
from lm_eval_ext.benchmarks.mnms.options import NOT_STORED
from lm_eval_ext.errors import InputError
from lm_eval_ext.metrics.plans.limits import MALFORMED
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import read_text, write_text

TIMEOUT_SECONDS = (5.0, 60.0)
RETRIES = 3
BACKOFF_SECONDS = 1.0
# After this many failures in a row, a service is left alone for a while instead of costing each plan its retries.
MAX_FAILURES, REST_SECONDS = 3, 300
# These statuses mean that the service works but refuses the plan's arguments.
PLAN_FAULTS = (400, 413, 414, 422)
USER_AGENT = f"lm-eval-ext/{__version__} ({{}})"
# Wikimedia throttles clients whose User-Agent gives no way to reach their operator.
CONTACT = "LM_EVAL_EXT_CONTACT"


@dataclass(frozen=True)
class Service:
    url: str
    # The environment variable that holds its key.
    key: str | None = None
    seconds_between_calls: float = 0


SERVICES = {
    "numbers": Service("https://numbersapi.p.rapidapi.com", "RAPID_API_KEY"),
    "love": Service("https://love-calculator.p.rapidapi.com", "RAPID_API_KEY"),
    "nominatim": Service("https://nominatim.openstreetmap.org", seconds_between_calls=1),  # Its usage policy.
    "omdb": Service("https://www.omdbapi.com", "OMDB_API_KEY"),
    "7timer": Service("https://www.7timer.info"),
    "wikipedia": Service("https://en.wikipedia.org"),
    "openai": Service("https://api.openai.com/v1", "OPENAI_API_KEY"),
}


class Services:
    def __init__(self, endpoints: Mapping[str, str], cache: Path) -> None:
        for name, url in endpoints.items():
            if name not in SERVICES:
                raise InputError(f"There is no service '{name}'. Choose from: {', '.join(SERVICES)}.")
            if url == NOT_STORED:
                raise InputError(f"The run used its own address for '{name}'. Give the option `endpoints` again.")
            if not url.startswith(("http://", "https://")):
                raise InputError(f"The address of '{name}' must start with http:// or https://.")
        self.urls = {name: endpoints.get(name, service.url).rstrip("/") for name, service in SERVICES.items()}
        self.contact = os.environ.get(CONTACT, "").strip()
        if not (self.contact.isascii() and self.contact.isprintable()):
            raise InputError(f"{CONTACT} must be an e-mail address or a URL, on one line and in ASCII.")
        self.cache = cache
        self.failures: dict[str, list[str]] = {name: [] for name in SERVICES}
        self.last_call = dict.fromkeys(SERVICES, -float("inf"))
        retry = Retry(
            RETRIES,
            backoff_factor=BACKOFF_SECONDS,
            status_forcelist=(429, 500, 502, 503, 504),
            allowed_methods=None,
            raise_on_status=False,
            respect_retry_after_header=False,  # A spent monthly quota asks for days.
        )
        self.session = requests.Session()
        self.session.headers["User-Agent"] = USER_AGENT.format("m&ms benchmark")
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, HTTPAdapter(max_retries=retry))

    def ask(self, query: Query) -> ToolResult:
        name = query.service
        stored = self.cache / f"{digest([self.urls[name], query.path, query.parameters, query.body])}.json"
        if stored.is_file():
            return json.loads(read_text(stored))
        failures = self.failures[name]
        if len(failures) >= MAX_FAILURES and time.monotonic() < self.last_call[name] + REST_SECONDS:
            raise Outage(failures[-1])
        try:
            result = self._fetch(query)
        except Outage as outage:
            failures.append(str(outage))
            raise
        failures.clear()
        write_text(stored, json.dumps(result))
        return result

    def _fetch(self, query: Query) -> ToolResult:
        name, service = query.service, SERVICES[query.service]
        key = os.environ.get(service.key, "").strip() if service.key else ""
        if service.key and not key:
            raise Outage(f"{service.key} is not set")
        time.sleep(max(self.last_call[name] + service.seconds_between_calls - time.monotonic(), 0))
        headers, parameters = self._credentials(name, key)
        # Exceptions and bodies can quote the key, so none of their text is passed on.
        try:
            with _quiet_urllib3():
                response = self.session.request(
                    "POST" if query.body else "GET",
                    self.urls[name] + query.path,
                    params=query.parameters | parameters,
                    json=query.body,
                    headers=headers,
                    timeout=TIMEOUT_SECONDS,
                    allow_redirects=not key,  # A redirect would take the key along.
                )
        except (requests.RequestException, UnicodeError) as error:
            raise Outage(f"the service {name} did not answer ({type(error).__name__})") from None
        finally:
            self.last_call[name] = time.monotonic()
        if response.status_code in PLAN_FAULTS and not query.body:
            raise ValueError(f"the service {name} refused the arguments (HTTP {response.status_code})")
        if response.status_code != 200:
            raise Outage(f"the service {name} answered HTTP {response.status_code}")
        try:
            return query.read(response.json())
        except NoMatch as error:
            raise ValueError(str(error)) from None
        except MALFORMED:
            raise Outage(f"the service {name} answered in an unknown form") from None

    def _credentials(self, name: str, key: str) -> tuple[dict[str, Any], dict[str, str]]:
        """Returns the headers and the query parameters that carry the key, or the contact address."""
        if SERVICES[name].key == "RAPID_API_KEY":
            return {"X-RapidAPI-Key": key, "X-RapidAPI-Host": urlsplit(self.urls[name]).hostname}, {}
        if name == "openai":
            return {"Authorization": f"Bearer {key}"}, {}
        if name == "wikipedia" and self.contact:
            return {"User-Agent": USER_AGENT.format(self.contact)}, {}
        return {}, {"apikey": key} if key else {}


@contextmanager
def _quiet_urllib3() -> Iterator[None]:
    """Silences urllib3, which logs URLs when it retries. OMDb takes its key in the URL."""
    loggers = [logging.getLogger(f"urllib3.{name}") for name in ("connectionpool", "connection", "util.retry")]

    def drop(record: logging.LogRecord) -> bool:
        return False

    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
