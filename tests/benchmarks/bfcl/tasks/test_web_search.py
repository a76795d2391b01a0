import json
from urllib.parse import parse_qs, urlsplit

import pytest

from lm_eval_ext.benchmarks.bfcl.tools import web_search
from lm_eval_ext.errors import InputError
from support.bfcl import loopback
from support.scripted import ScriptedLM

KEY = "made-up-key-1234"
HIT = {"title": "Rivers", "link": "https://example.org/rivers", "snippet": "The Danube, and the dong."}


def searcher(prompt):
    return f"I read {prompt.rpartition('Tool: ')[2]}" if "Tool: " in prompt else "[search_engine_query(keywords='q')]"


@pytest.fixture
def run(evaluate, monkeypatch):
    monkeypatch.setenv("SERPAPI_API_KEY", KEY)
    monkeypatch.setattr(web_search, "RETRY_SECONDS", [0])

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
