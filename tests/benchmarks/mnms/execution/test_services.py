"""The API tools, against a loopback server that answers as each service's documentation shows."""

import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from lm_eval_ext.api import RunContext
from lm_eval_ext.benchmarks.mnms.execution import services
from lm_eval_ext.benchmarks.mnms.execution.executor import PlanExecutor
from lm_eval_ext.benchmarks.mnms.execution.media import Media
from lm_eval_ext.benchmarks.mnms.execution.real import RealTools
from lm_eval_ext.catalog import load_task
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.saved import score_saved
from support.mnms import nodes, play, program, write_lines

KEY = "not-a-real-key"
WREN = nodes(("wikipedia simple search", {"text": "wren"}))
YEAR = nodes(("get year fact", {"year": "1869"}))
MOVIE = nodes(("search movie", {"movie_title": "Up & Away", "movie_year": 2009}))


def documented(service, path, query, headers, body):
    """The status and the reply."""
    if service in ("numbers", "love") and headers["X-RapidAPI-Key"] != KEY:
        return 403, {"message": "no subscription"}
    if service == "numbers":
        return 200, {"text": f"about {path}", "number": 1, "found": True, "type": path.rpartition("/")[2]}
    if (service, path) == ("love", "getPercentage"):
        return 200, query | {"percentage": str(len(query["fname"] + query["sname"])), "result": "Good luck."}
    if (service, path) == ("nominatim", "search") and headers["User-Agent"].startswith("lm-eval-ext/"):
        return 200, [{"place_id": 1, "lat": "69.65", "lon": "18.96"}] * (query["q"] == "Tromsø")
    if service == "omdb" and query["apikey"] == KEY:
        found = {"Title": query["t"], "Year": query["y"], "Rated": "PG", "Plot": "A house flies.", "Response": "True"}
        return 200, found if query["t"] != "Nothing" else {"Response": "False", "Error": "Movie not found!"}
    if (service, path, query.get("product"), query.get("output")) == ("7timer", "bin/api.pl", "civil", "json"):
        if abs(float(query["lat"])) > 90:
            return 200, "ERR: invalid coordinate"
        return 200, {"product": "civil", "init": "2024010100", "dataseries": [{"timepoint": 3, "temp2m": -4}]}
    if (service, path) == ("wikipedia", "w/api.php") and headers["User-Agent"].startswith("lm-eval-ext/"):
        return 200, {
            "query": {"search": [{"snippet": f'The <span class="searchmatch">{query["srsearch"]}</span> sings'}]}
        }
    if (service, path) == ("openai", "chat/completions") and headers["Authorization"] == f"Bearer {KEY}":
        return 200, {"choices": [{"message": {"content": f"{body['model']}: {body['messages'][0]['content']}"}}]}
    return 401, {"Response": "False", "Error": f"refused {query}"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        _, service, path = url.path.split("/", 2)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.server.calls.append(service)
        self.server.agents[service] = self.headers["User-Agent"]
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "hang":
            self.server.over.wait(5)
            return
        status, reply = fault or documented(service, path, dict(parse_qsl(url.query)), self.headers, body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere/")
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(services, "BACKOFF_SECONDS", 0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name in ("RAPID_API_KEY", "OMDB_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.faults, server.agents, server.over = [], [], {}, threading.Event()
        server.endpoints = {name: f"http://127.0.0.1:{server.server_port}/{name}" for name in services.SERVICES}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def executor(server):
    return PlanExecutor(RealTools({"text generation": "openai:some-model"}, server.endpoints), Media())


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("get date fact", {"date": "14 March"}, {"text": "about 03/14/date"}),
        ("get year fact", {"year": 1869}, {"text": "about 1869/year"}),
        ("get math fact", {"number": " 28"}, {"text": "about 28/math"}),
        ("get trivia fact", {"number": "-3"}, {"text": "about -3/trivia"}),
        ("love calculator", {"first_name": "Ann", "second_name": "Bo"}, {"number": "5", "message": "Good luck."}),
        ("get location", {"city": "Tromsø"}, {"lon": "18.96", "lat": "69.65"}),
        ("search movie", MOVIE[0]["args"], {"text": "Title: Up & Away\nYear: 2009\nPlot: A house flies.\n"}),
        ("search movie", {"movie_title": "Nothing", "movie_year": "1"}, {"text": ""}),
        ("get weather", {"lon": "18.96", "lat": 69.65}, {"objects": [{"timepoint": 3, "temp2m": -4}]}),
        ("wikipedia simple search", {"text": "wren"}, {"text": "The wren sings"}),
        ("text generation", {"text": "Hello"}, {"text": "some-model: Hello"}),
    ],
)
def test_each_tool_reads_its_service_once(server, tmp_path, tool, arguments, expected):
    first, again = (executor(server).run(nodes((tool, arguments)), "json") for _ in range(2))
    assert first.error is None
    assert expected.items() <= first.outputs["0"].items()
    assert (again.outputs, len(server.calls)) == (first.outputs, 1)
    assert KEY not in "".join(path.read_text() for path in tmp_path.rglob("*.json"))


@pytest.mark.parametrize(
    "call",
    [
        ("get location", {"city": "Atlantis"}),
        ("get math fact", {"number": "../admin?x="}),
        ("get weather", {"lon": 35.7, "lat": 139.7}),
    ],
)
def test_a_bad_argument_is_the_plans_fault(server, call):
    assert type(executor(server).run(nodes(call), "json").error) is ValueError
    assert "numbers" not in server.calls


def test_a_passing_fault_is_retried(server, monkeypatch):
    monkeypatch.setattr(services, "TIMEOUT_SECONDS", (5, 0.5))
    server.faults += [(503, "busy"), "hang"]
    assert executor(server).run(YEAR, "json").error is None
    assert len(server.calls) >= 3


@pytest.mark.parametrize("fault", [(500, "down"), (404, "gone"), (302, ""), (200, "<html>"), (200, {"message": "new"})])
def test_a_dead_service_is_set_aside_left_alone_and_not_cached(server, fault):
    server.faults += [fault] * 99
    tools = executor(server)
    assert all(tools.run(YEAR, "json").set_aside for _ in range(services.MAX_FAILURES + 2))
    assert server.calls == ["numbers"] * services.MAX_FAILURES * (1 + services.RETRIES * (fault[0] == 500))
    server.faults.clear()
    assert executor(server).run(YEAR, "json").error is None


def test_a_key_reaches_no_message_or_log(server, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OMDB_API_KEY", "another-secret")
    server.faults += [(503, "busy")]
    execution = executor(server).run(MOVIE, "json")
    assert execution.message == "Outage: the service omdb answered HTTP 401"
    assert "another-secret" not in caplog.text


def test_a_program_cannot_hide_an_outage(server, monkeypatch):
    monkeypatch.delenv("RAPID_API_KEY")
    execution = executor(server).run(program("try: get_year_fact(year=1)", "except Exception: pass"), "code")
    assert (execution.set_aside, str(execution.error), server.calls) == (True, "RAPID_API_KEY is not set", [])


def test_a_missing_key_is_not_charged_to_the_model(server, monkeypatch, tmp_path):
    monkeypatch.delenv("RAPID_API_KEY")
    rows = [{"id": number, "user_request": "?", "plan_str": plan} for number, plan in enumerate([YEAR, MOVIE])]
    options = {"tools": "real", "endpoints": server.endpoints, "execute": True, "max_reply": 2}
    task = load_task("mnms_json", options | {"data_dir": write_lines(tmp_path / "own.jsonl", rows)})
    items = sorted(task.items, key=lambda item: item.id)
    answers = [play(task.converse(item, RunContext()), [json.dumps({"nodes": item.plan})])[0] for item in items]
    scores = task.score(items, answers, {})
    assert [answer["feedback_types"] for answer in answers] == [[], []]
    assert [verdict.metrics.get("pass_rate") for verdict in scores.verdicts] == [None, 1]
    assert scores.metrics["set_aside"] == 0.5
    assert scores.details["set_aside"] == scores.details["outages_while_planning"] == {"RAPID_API_KEY is not set": 1}


@pytest.mark.parametrize(
    ("plan", "reply", "down"),
    [
        (MOVIE, {"Response": "False", "Error": "Error getting data."}, True),
        (MOVIE, {"Response": "False", "Error": "Request limit reached!"}, True),
        (WREN, {"error": {"code": "cirrussearch-too-busy-error"}}, True),
        (WREN, {"error": {"code": "cirrussearch-regex-syntax-error"}}, False),
        (WREN, {"error": {"code": "missingparam"}}, False),
    ],
)
def test_an_error_with_status_200_is_an_outage_unless_the_plan_caused_it(server, plan, reply, down):
    server.faults.append((200, reply))
    first, again = (executor(server).run(plan, "json") for _ in range(2))
    assert first.set_aside == down
    assert bool(again.outputs["0"]["text"]) == down


@pytest.mark.parametrize("option", ["endpoints", "tool_models"])
def test_scoring_again_never_falls_back_to_a_public_address_or_hub_model(server, monkeypatch, tmp_path, option):
    monkeypatch.delenv("RAPID_API_KEY")
    file = write_lines(tmp_path / "own.jsonl", [{"id": 0, "user_request": "?", "plan_str": YEAR, "prediction": YEAR}])
    own = {option: {"endpoints": server.endpoints, "tool_models": {"text generation": str(tmp_path / "gpt2")}}[option]}
    results = score_saved("mnms_json", file, {"tools": "real", "data_dir": str(file)} | own)
    write_results(results, saved := tmp_path / "run" / "results.json")
    assert "127.0.0.1" not in saved.read_text()
    with pytest.raises(InputError, match=f"`{option}` again"):
        score_saved("mnms_json", saved)
    assert score_saved("mnms_json", saved, own)["results"] == results["results"]


def test_only_wikimedia_is_given_the_users_contact_address(server, monkeypatch):
    monkeypatch.setenv("LM_EVAL_EXT_CONTACT", "team@example.org")
    assert [executor(server).run(plan, "json").error for plan in (WREN, YEAR)] == [None, None]
    assert server.agents["wikipedia"].endswith(" (team@example.org)")
    assert "example.org" not in server.agents["numbers"]
    monkeypatch.setenv("LM_EVAL_EXT_CONTACT", "two\nlines")
    with pytest.raises(InputError, match="LM_EVAL_EXT_CONTACT must be"):
        executor(server)
