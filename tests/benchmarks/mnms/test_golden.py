"""Against the values that upstream's own code gives. Every departure is named here and in docs/mnms.md."""

import hashlib
import json
import shutil
import sys
from dataclasses import asdict

import pytest

from lm_eval_ext.api import RunContext
from lm_eval_ext.benchmarks.mnms.dialogue import Planner
from lm_eval_ext.benchmarks.mnms.execution.executor import PlanExecutor
from lm_eval_ext.benchmarks.mnms.execution.folders import StoredResults
from lm_eval_ext.benchmarks.mnms.execution.media import Media
from lm_eval_ext.benchmarks.mnms.execution.real import RealTools
from lm_eval_ext.benchmarks.mnms.execution.simulated import SimulatedTools
from lm_eval_ext.benchmarks.mnms.parsing import parse
from lm_eval_ext.benchmarks.mnms.prompts import StageResult, feedback
from lm_eval_ext.benchmarks.mnms.scoring.final_results import key_scores
from lm_eval_ext.benchmarks.mnms.scoring.metrics import as_percent, best_match, official_metrics, read
from lm_eval_ext.benchmarks.mnms.tools import TOOLS
from lm_eval_ext.benchmarks.mnms.verifier import faults
from lm_eval_ext.benchmarks.mnms.wording import own_wording
from lm_eval_ext.catalog import load_task
from lm_eval_ext.results.statistics import estimate
from support.mnms import play, read_lines

WORDING = own_wording()


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def mode_of(vector):
    return "step" if vector["plan_mode"] == "step-by-step" else vector.get("format") or vector["action_format"]


def scored(golden, run):
    task = load_task(f"mnms_{run['format']}", {"data_dir": golden / run["gold"]})
    answers = task.read_answers(golden / run["predictions"]).answers
    return task.score(task.items, [answers[item.id] for item in task.items], {}), answers


def test_tool_facts(golden):
    facts = json.loads((golden.parent / "tools.json").read_text())["tools"]
    assert [(name, list(tool.arguments), list(tool.outputs), tool.feeds) for name, tool in TOOLS.items()] == [
        (
            tool["name"],
            *([entry["name"] for entry in tool[side]] for side in ("arguments", "outputs")),
            set(tool["next_tools"]),
        )
        for tool in facts
    ]


@pytest.mark.parametrize("number", range(24))
def test_corpus_run(golden, number):
    run = json.loads((golden / "corpus.json").read_text())[number]
    scores, answers = scored(golden, run)
    assert scores.details["upstream"] | {"invalid": scores.details["invalid"]} == run["expected"]
    assert scores.details["upstream_best_match"] | {"invalid": scores.details["invalid"]} == run["expected_best_match"]
    assert sum(not faults(run["format"], one["prediction"]) for one in answers.values()) == run["verifier_passes"]
    if run["gold"] == "gold_small.jsonl":  # It uses all 33 tools, as the full split does.
        assert estimate(scores.verdicts).value == pytest.approx(scores.metrics["score_upstream"])


@pytest.mark.parametrize("form", ["json", "code"])
def test_perfect_plans_score_1_on_any_subset_where_upstream_gives_less(golden, form):
    run = {"format": form, "gold": "gold_skeletons.jsonl", "predictions": f"predictions/skeletons_{form}_exact.jsonl"}
    scores, _ = scored(golden, run)
    assert round(scores.metrics["score_upstream"], 3) == 0.697
    assert {estimate(scores.verdicts[:size]).value for size in (1, 2, 17, 456)} == {1}
    assert scores.metrics["flow_edge_f1"] == scores.metrics["flow_argvalue_f1"] == 1


def test_plan_vectors(golden):
    vectors = read_lines(golden / "plan_vectors.jsonl")
    assert len(vectors) == 74
    for vector in vectors:
        gold, predicted = read(vector["gold"]), read(vector["prediction"], vector["format"] == "code")
        for key, reference in (
            ("expected", gold),
            ("expected_best_match", best_match([vector["gold"], *(vector["alt_plans"] or ())], predicted)),
        ):
            metrics = as_percent(official_metrics([(reference, predicted)])) | {
                "invalid": int(not predicted.labels.valid)
            }
            if key in vector and "raises" not in vector[key]:
                assert metrics == vector[key], vector["name"]
        for reading, expected in (gold, vector.get("gold_labels")), (predicted, vector.get("pred_labels")):
            # Other versions of Python quote f-strings otherwise.
            kinds = ["tool", "argname", "edge"] + ["argvalue"] * (sys.version_info[:2] == (3, 11))
            if expected and "raises" not in vector["expected"]:
                assert [asdict(reading.labels)[kind] for kind in kinds] == [expected[kind] for kind in kinds], vector[
                    "name"
                ]


def test_verifier_vectors(golden):
    departures = {
        "ref_two_digits": {"bad_edge"},  # Upstream reads one digit of an id.
        "code_syntax_error": {"exception"},  # Upstream crashes on these two.
        "code_never_parsed": {"exception"},
    }
    for vector in read_lines(golden / "plan_vectors.jsonl"):
        found = faults(vector["format"], vector["prediction"])
        if vector["name"] in departures:
            assert {fault.rule for fault in found} == departures[vector["name"]]
            continue
        codes = {
            f"{one.tool}'s arguments" if one.tool else "unknown" if one.rule == "exception" else "tools"
            for one in found
        }
        expected = vector["verifier"]
        rules = {fault.rule.replace("no_ref_key", "bad_ref_format") for fault in found}
        assert (rules, codes) == (set(expected["rules"]), set(expected["error_codes"])), vector["name"]


def test_parser_vectors(golden):
    for vector in read_lines(golden / "parser_vectors.jsonl"):
        plan_format = {"json_multi": "json", "json_step": "step", "code": "code"}[vector["mode"]]
        result, content = parse(WORDING, plan_format, vector["reply"])
        found = (result.ok, "" if result.ok else result.code, content)
        assert found == (vector["ok"], vector["error_code"], vector["content"]), vector["name"]


def test_loop_vectors(golden):
    for vector in read_lines(golden / "loop_vectors.jsonl"):
        planner = Planner(WORDING, mode_of(vector), vector["verify"], vector["max_reply"])
        # The year FAIL fails in the simulation, as it does in the vectors' own executor.
        executor = PlanExecutor(SimulatedTools(), Media(named=frozenset({"a.jpg"}))) if vector["execute"] else None
        answer, prompts = play(planner.plan("request", executor, []), vector["replies"])
        found = (len(prompts), answer["prediction"], answer["feedback_types"])
        assert found == (vector["model_calls"], vector["prediction"], vector["feedback_types"]), vector["name"]


@pytest.mark.parametrize("simulated", [False, True])
def test_executor_vectors(golden, real_media, simulated):
    half = {"0": {"image": {"size": [247, 499]}}}
    departures = {
        "stale_output_from_earlier_attempt": {"ok": False, "error": "ValueError", "outputs": {}},
        "code_returns_tool_output": {"ok": True, "error": None, "outputs": half},
        "code_returns_value": {"ok": True, "error": None, "outputs": half},
        "code_returns_empty_dict": {"ok": False, "error": "ValueError", "outputs": {}},
        "code_mentions_stdin": {"ok": True, "error": None, "outputs": {"0": {"number": 5}}},
    }
    for vector in read_lines(golden / "executor_vectors.jsonl"):
        executor = PlanExecutor(SimulatedTools() if simulated else RealTools({}, {}), Media(real_media))
        execution = [executor.run(plan, vector["format"]) for plan in vector["calls"]][-1]
        expected = vector | departures.get(vector["name"], {})
        assert (execution.error and type(execution.error).__name__) == expected["error"], vector["name"]
        if expected["ok"] and not simulated:
            sizes = {name: {"image": {"size": list(image.size)}} for name, image in execution.images.items()}
            outputs = {node: sizes.get(result.get("image"), result) for node, result in execution.outputs.items()}
            assert outputs == expected["outputs"], vector["name"]


def test_final_result_vectors(golden):
    departures = {
        "zero_dropped": 0.5,
        "key_missing_skipped": 0.5,
        "zero_bleu_dropped": 0.5,
        "wrong_label_same_box": 0,
        "boxes_reordered": 1,
        "empty_gold_objects": 1,
        "pred_without_box": 0,
    }
    for vector in read_lines(golden / "final_result_vectors.jsonl"):
        predicted = vector["pred_nodes"] and StoredResults(golden, vector["pred_nodes"])
        scores = key_scores(StoredResults(golden, vector["gold_nodes"]), predicted, None)
        assert round(sum(scores.values()) / len(scores), 4) == departures.get(vector["name"], vector["expected"]), (
            vector["name"]
        )


def test_prompts_and_feedback_have_upstreams_hashes(golden, checkout):
    hashes = json.loads((golden / "prompt_hashes.json").read_text())
    (checkout / "one.json").write_text(json.dumps({"id": 1, "user_request": hashes["query"]}))
    for plan_format, name in ("json", "json_multi"), ("step", "json_step"), ("code", "code"):
        task = load_task(f"mnms_{plan_format}", {"data_dir": checkout, "split": "one"})
        (prompt,) = next(task.converse(task.items[0], RunContext(chat_api=True)))
        assert (sha256(prompt.content[1]["content"]), prompt.stop) == (hashes[name]["sha256"], [])
    for vector in hashes["feedback"]:
        result = StageResult(vector["stage"], vector["ok"], vector["message"], vector["error_code"])
        assert sha256(feedback(task.planner.wording, mode_of(vector), result)) == vector["sha256"], vector
    assert not task.provenance.official_wording  # The checkout lacks AutoGen's system message.


def test_the_system_message_completes_the_official_wording(golden, checkout, upstream):
    shutil.copytree(upstream("autogen") / "autogen" / "agentchat", checkout / "autogen" / "agentchat")
    task = load_task("mnms_json", {"data_dir": checkout})
    (prompt,) = next(task.converse(task.items[0], RunContext()))
    expected = json.loads((golden / "prompt_hashes.json").read_text())["system_message"]["sha256"]
    assert (prompt.content[0]["role"], sha256(prompt.content[0]["content"])) == ("system", expected)
    assert task.provenance.official_wording
