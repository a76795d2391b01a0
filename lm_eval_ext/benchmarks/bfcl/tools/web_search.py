"""The two web tools. One searches DuckDuckGo through SerpApi, as upstream does, and the other fetches a page."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from lm_eval_ext.benchmarks.bfcl.tools import public_web
from lm_eval_ext.errors import InputError, Unavailable, require

KEY_VARIABLE = "SERPAPI_API_KEY"
RETRY_SECONDS = (2, 8, 30)
# The HTTP statuses that every later search would get too, and what each says about the service.
_REFUSALS = {
    0: "cannot be reached",
    **dict.fromkeys((401, 403), f"refuses the key in {KEY_VARIABLE}"),
    429: "has no searches left, in this hour or on this account",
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


@dataclass
class WebSearchAPI:
    base_url: str
    show_snippet: bool
    # The status of a refusal that ends the run. All conversations share the list, so that none asks again.
    refused: list[int] = field(default_factory=list)
    # The service failed on one of this conversation's searches, which is not the model's fault.
    failed: bool = False

    def search_engine_query(self, keywords: str, max_results: int | None = 10, region: str | None = "wt-wt") -> Any:
        for pause in (0, *RETRY_SECONDS):
            if self.refused:
                return None
            time.sleep(pause)
            status, body = _get_json(self.base_url, "search", {"engine": "duckduckgo", "q": keywords, "kl": region})
            if 0 < status < 500 and status != 429:
                break
        if status in _REFUSALS:
            self.refused.append(status)
        # 400 is the answer to a query that the model got wrong.
        self.failed |= status not in (200, 400)
        if not isinstance(body, dict) or "organic_results" not in body:
            return {"error": "The search gave no results."}
        names = {"title": "title", "href": "link"} | ({"body": "snippet"} if self.show_snippet else {})
        hits = body["organic_results"][:max_results]
        return [{name: hit.get(key, "") for name, key in names.items()} for hit in hits]

    def fetch_url_content(self, url: str, mode: str = "raw") -> dict[str, str]:
        try:
            if mode not in _READERS:
                raise ValueError(f"mode must be one of {', '.join(_READERS)}")
            return {"content": _READERS[mode](public_web.fetch_page(url))}
        except Exception as error:  # Whatever is wrong with a page, the model may try another.
            return {"error": f"Could not fetch {url}: {error}"}


def _get_json(base_url: str, path: str, query: dict[str, Any]) -> tuple[int, Any]:
    """Returns the HTTP status (0 for no answer) and the JSON body. It avoids `requests`, which would log the key."""
    url = f"{base_url.rstrip('/')}/{path}?{urlencode({**query, 'api_key': os.environ[KEY_VARIABLE]}, errors='replace')}"
    try:
        with urlopen(url, timeout=60) as answer:
            return answer.status, json.load(answer)
    except HTTPError as error:
        error.close()
        return error.code, None
    except (OSError, ValueError, HTTPException):
        return 0, None


def _markdown(page: str) -> str:
    from html2text import HTML2Text

    return HTML2Text().handle(page)


def _visible_text(page: str) -> str:
    from bs4 import BeautifulSoup

    # Scripts and styles are not among a document's strings.
    return "\n".join(BeautifulSoup(page, "html.parser").stripped_strings)


_READERS: dict[str, Callable[[str], str]] = {"raw": str, "markdown": _markdown, "truncate": _visible_text}
