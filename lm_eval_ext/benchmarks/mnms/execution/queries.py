"""What each public API is asked, and how its reply becomes a result. The arguments are checked here."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from lm_eval_ext.benchmarks.mnms.execution.backend import ToolResult

_WIKIPEDIA_DOWN = "busy|backend|internal_api_error|ratelimited|maxlag|readonly|denied|blocked"


@dataclass(frozen=True)
class Query:
    service: str
    path: str
    parameters: dict[str, str]
    # Makes the result from the reply's JSON. It raises `NoMatch`, or one of `MALFORMED` if the reply has the wrong
    # shape.
    read: Callable[[Any], ToolResult]
    body: dict[str, Any] | None = None


class NoMatch(Exception):
    """The service works, but has no answer to the plan's query."""


def _fact(subject: str, kind: str) -> Query:
    return Query("numbers", f"/{subject}/{kind}", {"fragment": "true", "json": "true"}, _with("text"))


def _with(*keys: str) -> Callable[[Any], ToolResult]:
    """Returns a reader that passes on the whole reply, and fails if one of these keys is missing."""
    return lambda reply: reply | {key: reply[key] for key in keys}


def _whole_number(value: Any) -> str:
    text = str(value).strip()
    if not re.fullmatch(r"-?[0-9]{1,30}|random", text):
        raise ValueError(f"{text[:80]!r} is not a whole number")
    return text


def date_fact(date: Any) -> Query:
    from dateutil.parser import parse

    # What the text leaves out is taken from a fixed leap year, not from today.
    return _fact(parse(date, default=datetime(2024, 1, 1), ignoretz=True).strftime("%m/%d"), "date")


def love(first_name: Any, second_name: Any) -> Query:
    def read(reply: Any) -> ToolResult:
        return {"number": reply["percentage"], "message": reply["result"]}

    return Query("love", "/getPercentage", {"fname": str(first_name), "sname": str(second_name)}, read)


def location(city: Any) -> Query:
    def read(hits: Any) -> ToolResult:
        if hits == []:
            raise NoMatch(f"no place is called {str(city)[:80]}")
        return _with("lon", "lat")(hits[0])

    return Query("nominatim", "/search", {"q": str(city), "format": "json"}, read)


def movie(movie_title: Any, movie_year: Any) -> Query:
    def read(reply: Any) -> ToolResult:
        # OMDb reports its own failures with status 200 too. Only "not found" is an answer.
        if reply["Response"] != "True" and str(movie_title).strip() and "not found" not in reply["Error"]:
            raise ValueError
        keys = ("Title", "Year", "Genre", "Director", "Plot") if reply["Response"] == "True" else ()
        return {"text": "".join(f"{key}: {reply[key]}\n" for key in keys if reply.get(key))}

    return Query("omdb", "/", {"t": str(movie_title), "y": str(movie_year), "plot": "short", "r": "json"}, read)


def weather(lon: Any, lat: Any) -> Query:
    # 7Timer answers other coordinates with plain text, which would pass for an outage.
    if not (-180 <= float(lon) <= 180 and -90 <= float(lat) <= 90):
        raise ValueError("lon must be from -180 to 180, and lat from -90 to 90")
    parameters = {"lon": str(lon), "lat": str(lat), "product": "civil", "output": "json"}
    return Query("7timer", "/bin/api.pl", parameters, lambda reply: {"objects": list(reply["dataseries"])})


def wikipedia(text: Any) -> Query:
    def read(reply: Any) -> ToolResult:
        # Errors come with status 200. One that the search text caused gives an empty text, as in upstream.
        if "error" in reply and re.search(_WIKIPEDIA_DOWN, reply["error"]["code"]):
            raise ValueError
        hits = [] if "error" in reply else reply["query"]["search"]
        return {"text": re.sub(r"</?span[^>]*>", "", hits[0]["snippet"]) if hits else ""}

    parameters = {"action": "query", "format": "json", "list": "search", "utf8": "1", "srlimit": "1"}
    return Query("wikipedia", "/w/api.php", parameters | {"srsearch": str(text[:300])}, read)


def chat(model: str, text: str, max_tokens: int) -> Query:
    def read(reply: Any) -> ToolResult:
        return {"text": reply["choices"][0]["message"]["content"] or ""}

    body = {"model": model, "messages": [{"role": "user", "content": text}], "max_completion_tokens": max_tokens}
    return Query("openai", "/chat/completions", {}, read, body)


QUERIES: dict[str, Callable[..., Query]] = {
    "get date fact": date_fact,
    "get year fact": lambda year: _fact(_whole_number(year), "year"),
    "get math fact": lambda number: _fact(_whole_number(number), "math"),
    "get trivia fact": lambda number: _fact(_whole_number(number), "trivia"),
    "love calculator": love,
    "get location": location,
    "search movie": movie,
    "get weather": weather,
    "wikipedia simple search": wikipedia,
}
