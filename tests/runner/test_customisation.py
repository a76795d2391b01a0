"""A user's file that includes one of the pack's, and changes its metrics, filters or prompt."""

import re
import shlex

import pytest
from lm_eval.tasks import TaskManager

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.saved import score_saved
from support.judges import use_own_cache
from support.made_runs import command
from support.scripted import ScriptedLM

pytestmark = pytest.mark.usefixtures("sample")
SKILL = "shopping_mmlu_skill2"
METRICS = """
metric_list:
  - metric: exact_match
    ignore_punctuation: true
    description: The reply is the gold answer
  - metric: !function own.length
    higher_is_better: false
  - metric: chrf
"""
FILTER = """
filter_list:
  - name: digit
    filter:
      - {function: regex, regex_pattern: '(\\d)'}
      - function: take_first
"""


@pytest.fixture
def run_copy(evaluate, tmp_path):
    (tmp_path / "own.py").write_text("def length(references, predictions):\n    return len(predictions[0])\n")

    def run(keys, model, base=SKILL, **arguments):
        (tmp_path / "mine.yaml").write_text(f"include: {catalog.pack_files()[base]}\ntask: mine\n{keys}")
        return evaluate(model, "mine", task_manager=TaskManager(include_path=tmp_path), **arguments)

    return run


def signature(results, task="mine"):
    return results["configs"][task]["metadata"]["signature"]


def test_a_plain_copy_has_the_originals_signature_and_no_mark(run_copy, evaluate):
    for base in (SKILL, "bfcl_live_simple", "mnms_step"):
        results, original = run_copy("", ScriptedLM(lambda _: "1"), base), evaluate(ScriptedLM(lambda _: "1"), base)
        assert signature(results) == signature(original, base)
        assert results["results"]["mine"]["alias"] == "mine (sample)"


def test_a_copy_keeps_the_settings_that_it_does_not_name(run_copy):
    model = ScriptedLM(lambda _: "[]")
    results = run_copy(
        "dataset_kwargs: {underscore_to_dot: false}\ngeneration_kwargs: {top_k: 1}", model, "bfcl_live_simple"
    )
    assert {(settings["max_gen_toks"], settings["top_k"]) for _, settings in model.waves[0]} == {(4096, 1)}
    assert results["lm_eval_ext"]["tasks"]["mine"]["signature"]["generation"] == {"top_k": 1}


def test_added_metrics_stand_beside_the_benchmarks(run_copy):
    results = run_copy(METRICS, ScriptedLM(lambda _: "1."))
    row = results["results"]["mine"]
    assert (row["score,none"], row["exact_match,none"], row["length,none"]) == (0.25, 0.25, 2)
    assert (row["exact_match_stderr,none"], row["chrf_stderr,none"]) == (row["score_stderr,none"], "N/A")
    assert (row["alias"], results["higher_is_better"]["mine"]["length"]) == ("mine (sample) (added metrics)", False)
    assert [line["length"] for line in results["samples"]["mine"]] == [2] * 4


def test_the_signature_follows_a_metrics_code(run_copy, tmp_path):
    before = signature(run_copy(METRICS, ScriptedLM(lambda _: "1")))
    (tmp_path / "own.py").write_text("def length(references, predictions):\n    return 2 * len(predictions[0])\n")
    assert signature(run_copy(METRICS, ScriptedLM(lambda _: "1"))) != before


def test_a_filter_changes_the_reply_before_it_is_scored(run_copy, tmp_path):
    model = ScriptedLM(lambda _: "It is 1.")
    assert run_copy("", model)["results"]["mine"]["score,none"] == 0
    results = run_copy(FILTER, model)
    row, line = results["results"]["mine"], results["samples"]["mine"][0]
    assert (row["score,digit"], row["alias"]) == (0.25, "mine (sample) (filtered)")
    assert (line["resps"], line["filtered_resps"], line["filter"]) == ([["It is 1."]], ["1"], "digit")
    write_results(results, tmp_path / "results.json")
    again = score_saved(SKILL, tmp_path / "results.json")["results"][SKILL]
    assert (again["score,digit"], again["alias"]) == (0.25, f"{SKILL} (sample) (filtered)")


def test_a_plain_text_prompt_can_be_replaced(run_copy):
    model = ScriptedLM(lambda _: "1")
    results = run_copy('doc_to_text: "Q: {{input_field}} A:"', model)
    assert all(prompt.startswith("Q: ") and prompt.endswith(" A:") for prompt in model.prompts)
    assert results["results"]["mine"]["alias"] == "mine (sample) (own prompt)"
    assert "doc_to_text" in signature(results)


def test_saved_answers_take_added_metrics_but_no_filter(run_copy, tmp_path):
    write_results(run_copy("", ScriptedLM(lambda _: "1")), saved := tmp_path / "results.json")
    live = run_copy(METRICS, ScriptedLM(lambda _: "1"))
    again = score_saved("mine", saved, include_path=[tmp_path])
    assert (again["results"]["mine"], signature(again)) == (live["results"]["mine"], signature(live))
    run_copy(FILTER, ScriptedLM(lambda _: "1"))
    with pytest.raises(InputError, match="has a filter_list that these answers were not made with"):
        score_saved("mine", saved, include_path=[tmp_path])


@pytest.mark.parametrize(
    ("base", "keys", "message"),
    [
        (SKILL, "output_type: multiple_choice", "cannot change 'output_type'"),
        (SKILL, "benchmark: !function lm_eval_ext.benchmarks.mnms.BENCHMARK", "changes the benchmark"),
        (SKILL, "doc_to_choice: [a]", "cannot take 'doc_to_choice'"),
        (SKILL, "doc_to_text: '{{ open'", "no valid Jinja template"),
        (SKILL, "metric_list: [{metric: exact_match, aggregation: meen}]", "no aggregation 'meen'"),
        (SKILL, "metric_list: [exact_match]", "Write each entry of metric_list"),
        (SKILL, "filter_list: [{name: a, filter: [{function: regx}]}]", "cannot be built"),
        (SKILL, "filter_list: [{name: a, filter: []}, {name: b, filter: []}]", "Write a task file for each"),
        ("custom_judge", "metric_list: [{metric: exact_match, ignore_case: true}]", "computes its own 'exact_match'"),
        ("bfcl_live_simple", "doc_to_text: question", "is not plain text"),
        ("bfcl_live_simple", "dataset_kwargs: {mode: fc}", "changes 'mode'"),
    ],
)
def test_a_mistake_is_refused_before_the_model_loads(run_copy, base, keys, message):
    with pytest.raises(InputError, match=message):
        run_copy(keys, "no-such-model", base)


def test_a_field_that_the_data_lacks_is_named_with_those_that_it_has(run_copy):
    with pytest.raises(InputError, match=r"'nope' is undefined.*input_field"):
        run_copy("doc_to_text: '{{ nope }}'", ScriptedLM(lambda _: "1"))


def test_the_command_lines_limit_wins_over_a_copys_under_any_name(run_copy):
    model = ScriptedLM(lambda _: "1")
    run_copy("generation_kwargs: {max_gen_toks: 8}", model, gen_kwargs="max_new_tokens=200")
    assert {settings["max_gen_toks"] for _, settings in model.waves[0]} == {200}


def test_mending_a_metric_that_crashed_costs_no_replies(run_copy, tmp_path, monkeypatch, caplog):
    use_own_cache(monkeypatch, tmp_path / "cache")
    good = (tmp_path / "own.py").read_text()
    (tmp_path / "own.py").write_text("def length(references, predictions):\n    return 1 / 0\n")
    with pytest.raises(ZeroDivisionError):
        run_copy(METRICS, ScriptedLM(lambda _: "1"))
    (tmp_path / "own.py").write_text(good)
    assert "length" in command(*shlex.split(re.search(r"lm-eval-ext (score .*)", caplog.text)[1])).output
    monkeypatch.setenv("LM_EVAL_EXT_RESUME", "1")
    assert run_copy(METRICS, ScriptedLM(None))["results"]["mine"]["length,none"] == 1


def test_score_gives_a_users_group_no_total_that_lm_eval_would_not(evaluate, tmp_path):
    (tmp_path / "suite.yaml").write_text(f"group: suite\ntask: [{SKILL}]\naggregate_metric_list: [{{metric: score}}]")
    (tmp_path / "other.yaml").write_text("group: other\ntask: [{task: gsm8k}]")
    write_results(evaluate(ScriptedLM(lambda _: "1"), SKILL), tmp_path / "results.json")
    rows = score_saved("suite", tmp_path / "results.json", include_path=[tmp_path])["results"]
    assert (SKILL in rows, "suite" in rows) == (True, False)
    assert command("tasks", "--include-path", tmp_path).exit_code == 0
