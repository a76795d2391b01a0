import json
from urllib.parse import parse_qs, urlsplit

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.api import RunContext
from lm_eval_ext.benchmarks.bfcl.tools import web_search
from lm_eval_ext.errors import InputError
from support.bfcl import converse, loopback
from support.scripted import ScriptedLM

KEY = "made-up-key-1234"
HIT = {"title": "Rivers", "link": "https://example.org/rivers", "snippet": "The Danube, and the dong."}


def searcher(prompt):
    return f"I read {prompt.rpartition('Tool: ')[2]}" if "Tool: " in prompt else "[search_engine_query(keywords='q')]"


@pytest.fixture
def run(evaluate, monkeypatch):
    monkeypatch.setenv("SERPAPI_API_KEY", KEY)
    monkeypatch.setattr(web_search, "RETRY_SECONDS", [0])
    monkeypatch.setattr(web_search, "RATE_LIMIT_SECONDS", [0] * 9)

    def run(task, service):
        with loopback(service) as url:
            metadata = {"bfcl": {"data_dir": "sample", "search_url": url}}
            return evaluate(ScriptedLM(searcher), task, metadata=metadata, log_samples=True)

    return run


def test_snippets_are_shown_in_one_category_only(run):
    queries = []

    def service(path, _):
        queries.append(parse_qs(urlsplit(path).query))
        return 200, {"organic_results": [HIT]}

    results = run("bfcl_web_search", service)
    scores = [results["results"][f"bfcl_web_search{name}"]["score,none"] for name in ("_base", "_no_snippet", "")]
    assert scores == [1, 0, 0.5]
    assert queries[-1] == {"engine": ["duckduckgo"], "q": ["q"], "kl": ["wt-wt"], "api_key": [KEY]}
    assert KEY not in json.dumps(results, default=str)


def test_a_failing_service_is_told_apart_from_a_wrong_answer(run, caplog):
    caplog.set_level("DEBUG")
    results = run("bfcl_web_search_base", lambda path, _: (503 if "search" in path else 200, {}))
    assert results["lm_eval_ext"]["tasks"]["bfcl_web_search_base"]["details"]["errors"] == {"no_reply:search_failed": 2}
    assert KEY not in json.dumps(results, default=str) + caplog.text


def test_a_bad_key_is_refused_before_the_run(run):
    with pytest.raises(InputError, match="refuses the key"):
        run("bfcl_web_search_base", lambda *_: (401, {"error": "Invalid API key."}))


def test_without_a_key_the_total_is_partial(evaluate, monkeypatch):
    monkeypatch.delenv("SERPAPI_API_KEY", raising=False)
    results = evaluate(ScriptedLM(lambda _: "No."), "bfcl", metadata={"data_dir": "sample"})
    assert "(partial)" in results["results"]["bfcl"]["alias"]
    assert results["results"]["bfcl"]["score,none"] == pytest.approx(0.1)
    assert results["lm_eval_ext"]["groups"]["bfcl"]["missing"] == ["bfcl_web_search_base", "bfcl_web_search_no_snippet"]
    with pytest.raises(InputError, match="SERPAPI_API_KEY"):
        evaluate(ScriptedLM(str), "bfcl_web_search_base", metadata={"data_dir": "sample"})


@pytest.mark.parametrize(("status", "cause"), [(429, "no searches left"), (401, "refuses the key")])
def test_a_spent_account_ends_the_run_and_other_answers_are_saved(run, monkeypatch, tmp_path, status, cause):
    monkeypatch.setattr("lm_eval_ext.runner.rescue.rescue_path", lambda kind, suffix="": tmp_path / f"{kind}{suffix}")
    with pytest.raises(InputError, match=cause):
        run(["bfcl_web_search_base", "bfcl_multi_turn_base"], lambda path, _: (status if "search" in path else 200, {}))
    saved = tmp_path / "results.json"
    assert list(json.loads(saved.read_text())["lm_eval_ext"]["tasks"]) == ["bfcl_multi_turn_base"]


def test_the_hourly_limit_is_waited_out(run):
    statuses = iter([429] * 8)

    def service(path, _):
        status = next(statuses, 200) if path.startswith("/search") else 200
        return status, {"total_searches_left": 5, "organic_results": [HIT]} if status == 200 else {
            "error": "Slow down."
        }

    assert run("bfcl_web_search_base", service)["results"]["bfcl_web_search_base"]["score,none"] == 1


@pytest.mark.parametrize("body", [{"error": "Your account has run out of searches."}, {"total_searches_left": 0}])
def test_a_spent_account_is_not_waited_for(monkeypatch, body):
    monkeypatch.setenv("SERPAPI_API_KEY", KEY)
    monkeypatch.setattr(web_search, "RATE_LIMIT_SECONDS", [0] * 9)
    paths = []
    with loopback(lambda path, _: paths.append(path) or (429 if path.startswith("/search") else 200, body)) as url:
        web = web_search.WebSearchAPI(url, show_snippet=True)
        web.search_engine_query("q")
    assert (web.refused, sum(path.startswith("/search") for path in paths)) == ([429], 1)


def test_a_resumed_run_repeats_only_the_requests_that_failed(monkeypatch):
    monkeypatch.setenv("SERPAPI_API_KEY", KEY)
    monkeypatch.setattr(web_search, "RETRY_SECONDS", [])
    journal, sent = {}, []

    def remember(key, compute):
        if (text := json.dumps(key)) not in journal:
            journal[text] = compute()
        return journal[text]

    def service(path, _):
        sent.extend(parse_qs(urlsplit(path).query).get("q", []))
        return 503 if "q=bad" in path else 200, {"organic_results": [HIT], "echo": path}

    monkeypatch.setattr(web_search.public_web, "fetch_page", lambda url: sent.append(url) or {"page": "Text"}[url])
    calls = "search_engine_query(keywords='good'), search_engine_query(keywords='bad')"
    calls = f"[{calls}, fetch_url_content(url='page'), fetch_url_content(url='gone')]"
    with loopback(service) as url:
        task = catalog.load_task("bfcl_web_search_base", {"data_dir": "sample", "search_url": url})
        first, second = (
            converse(task, task.items[:1], lambda p: calls * (len(p.content) == 2), RunContext(remember=remember))
            for _ in range(2)
        )
    assert (first, sent) == (second, ["good", "bad", "page", "gone", "bad", "gone"])
    assert KEY not in json.dumps(journal)
