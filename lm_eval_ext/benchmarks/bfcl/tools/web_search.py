"""The two web tools. One searches DuckDuckGo through SerpApi, as upstream does, and the other fetches a page."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from lm_eval_ext.api import RunContext
from lm_eval_ext.benchmarks.bfcl.tools import public_web
from lm_eval_ext.errors import InputError, Unavailable, require
from lm_eval_ext.logs import log

KEY_VARIABLE = "SERPAPI_API_KEY"
RETRY_SECONDS = (2, 8, 30)
# These are the pauses after a 429 on an account that has searches left. Together they outlast the hourly limit.
RATE_LIMIT_SECONDS = (2, 8, 30, *[60] * 65)
_BAD_ANSWER = (OSError, ValueError, TypeError, HTTPException)
# The HTTP statuses that every later search would get too, and what each says about the service.
_REFUSALS = {
    0: "cannot be reached",
    **dict.fromkeys((401, 403), f"refuses the key in {KEY_VARIABLE}"),
    429: "has no searches left on this account, or has refused for over an hour",
}


def require_search(base_url: str) -> None:
    """Raises an error unless the key, the libraries and the service are all usable."""
    if not os.environ.get(KEY_VARIABLE):
        raise Unavailable(f"BFCL's web search needs a SerpApi key. Set {KEY_VARIABLE}.")
    for module in ("bs4", "html2text"):
        require(module, "web", "BFCL's web search")
    # This request is free.
    status, _ = _get_json(base_url, "account.json", {})
    if status in _REFUSALS:
        raise refusal(status)


def refusal(status: int) -> InputError:
    return InputError(f"The search service {_REFUSALS[status]}. Mend that, or unset the key to run without web search.")


class SearchFailed(Exception):
    """The service gave no answer to a search. Raising this keeps the failure out of the run's journal."""


@dataclass
class WebSearchAPI:
    base_url: str
    show_snippet: bool
    # The status of a refusal that ends the run. All conversations share the list, so that none asks again.
    refused: list[int] = field(default_factory=list)
    # The service failed on one of this conversation's searches, which is not the model's fault.
    failed: bool = False
    # This is `RunContext.remember`, through which a resumed run repeats no search and no fetch.
    remember: Callable[[Any, Callable[[], Any]], Any] = RunContext.remember

    def search_engine_query(self, keywords: str, max_results: int | None = 10, region: str | None = "wt-wt") -> Any:
        query = {"engine": "duckduckgo", "q": str(keywords), "kl": str(region)}
        try:
            hits = self.remember(["bfcl_search", query], lambda: self._search(query))
        except SearchFailed:
            self.failed, hits = True, None
        if hits is None:
            return {"error": "The search gave no results."}
        names = {"title": "title", "href": "link"} | ({"body": "snippet"} if self.show_snippet else {})
        return [{name: hit[key] for name, key in names.items()} for hit in hits[:max_results]]

    def _search(self, query: dict[str, str]) -> list[dict[str, str]] | None:
        """Returns the hits, or None if there are none. Failures that may pass are waited out."""
        after_errors, after_limits = iter(RETRY_SECONDS), iter(RATE_LIMIT_SECONDS)
        while not self.refused:
            status, body = _get_json(self.base_url, "search", query)
            if status in (200, 400):  # 400 is the answer to a query that the model got wrong.
                if "organic_results" not in body:
                    return None
                return [
                    {key: hit.get(key, "") for key in ("title", "link", "snippet")} for hit in body["organic_results"]
                ]
            if status == 429:
                pause = None if self._account_is_spent(body) else next(after_limits, None)
            else:
                pause = next(after_errors, None) if status == 0 or status >= 500 else None
            if pause is None:
                self.refused += [status] * (status in _REFUSALS)
                break
            if status == 429:
                _announce_wait(int(time.monotonic() // 600))
            time.sleep(pause)
        raise SearchFailed

    def _account_is_spent(self, refusal_body: dict[str, Any]) -> bool:
        """SerpApi answers 429 both at the hourly limit and when the account has no searches left."""
        if "run out of searches" in str(refusal_body.get("error")):
            return True
        return _get_json(self.base_url, "account.json", {})[1].get("total_searches_left") == 0

    def fetch_url_content(self, url: str, mode: str = "raw") -> dict[str, str]:
        try:
            if mode not in _READERS:
                raise ValueError(f"mode must be one of {', '.join(_READERS)}")
            return {
                "content": self.remember(
                    ["bfcl_page", str(url), mode], lambda: _READERS[mode](public_web.fetch_page(url))
                )
            }
        except Exception as error:  # Whatever is wrong with a page, the model may try another.
            return {"error": f"Could not fetch {url}: {error}"}


@cache
def _announce_wait(period: int) -> None:
    """Logs once in each period, however many searches wait."""
    log.warning("The search service's hourly limit is reached. The run waits, for up to an hour.")


def _get_json(base_url: str, path: str, query: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """Returns the HTTP status (0 for no answer) and the JSON body. It avoids `requests`, which would log the key."""
    url = f"{base_url.rstrip('/')}/{path}?{urlencode({**query, 'api_key': os.environ[KEY_VARIABLE]}, errors='replace')}"
    try:
        with urlopen(url, timeout=60) as answer:
            return answer.status, dict(json.load(answer))
    except HTTPError as error:
        with error, suppress(*_BAD_ANSWER):
            return error.code, dict(json.load(error))
        return error.code, {}
    except _BAD_ANSWER:
        return 0, {}


def _markdown(page: str) -> str:
    from html2text import HTML2Text

    return HTML2Text().handle(page)


def _visible_text(page: str) -> str:
    from bs4 import BeautifulSoup

    # Scripts and styles are not among a document's strings.
    return "\n".join(BeautifulSoup(page, "html.parser").stripped_strings)


_READERS: dict[str, Callable[[str], str]] = {"raw": str, "markdown": _markdown, "truncate": _visible_text}
