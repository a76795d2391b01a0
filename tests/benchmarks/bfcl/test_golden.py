"""Verdicts and prompts against those of upstream's own code."""

import gzip
import hashlib
import json
from collections import defaultdict

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.api import RunContext
from lm_eval_ext.runner.saved import score_saved
from support.bfcl import DATASETS, MULTI_TURN, SINGLE_TURN, bfcl_task, golden_rows, score_live, write_results

RUNS = {
    "v4_Qwen_Qwen3-8B": 4106,
    "v4_AIREV-Agent-0.8B": 3641,
    "v4_gemma4-e4b-toolcall-v02": 2501,
    "v4_glyphh-ada-1.1": 4425,
    "v4_DeepSeek-V3.1-Terminus-FC": 25,
    "v4_claude-sonnet-4-5-20250929-FC": 25,
    "v4_gpt-4.1-mini-2025-04-14-FC": 98,
    "v3_meta-llama_Llama-3.1-8B-Instruct": 3639,
    "v3_Team-ACE_ToolACE-2-8B": 3639,
    "v3_uiuc-convai_CoALM-8B": 3639,
    "v3_Qwen_Qwen3-8B-FC": 3639,
    "v3_Salesforce_Llama-xLAM-2-8b-fc-r": 4239,
    "v3_meta-llama_Llama-3.1-8B-Instruct-FC": 4239,
    "v3_mistralai_Ministral-8B-Instruct-2410": 3639,
    "v3_BitAgent_BitAgent-8B": 106,
    "derived_xlam_as_prompt": 800,
}
# The verdicts in which `score` counts a call that upstream overlooks.
READ_OTHERWISE = {"v3_meta-llama_Llama-3.1-8B-Instruct-FC": 185, "v3_Salesforce_Llama-xLAM-2-8b-fc-r": 1}
# Run and id: upstream's error type, and ours.
DEPARTURES = {
    # `controller="é"`: upstream cuts Java text at byte offsets, and garbles the next name. Wrong either way.
    ("edge", "simple_java_0"): ("simple_function_checker:missing_required", "value_error:string"),
    # Upstream's `post_tweet` keeps a default list between items. The same calls pass in `derived_xlam_as_prompt`.
    **{
        ("v3_Salesforce_Llama-xLAM-2-8b-fc-r", f"multi_turn_{name}_109"): ("multi_turn:instance_state_mismatch", None)
        for name in ("base", "miss_func", "miss_param")
    },
}


def departures(run, rows, errors):
    found = zip(rows, errors, strict=True)
    return {(run, row["id"]): (row["error_type"], error) for row, error in found if row["error_type"] != error}


def pinned(run):
    return {key: kinds for key, kinds in DEPARTURES.items() if key[0] == run}


@pytest.mark.parametrize("run", RUNS)
def test_a_recorded_run_gets_upstreams_verdicts_with_its_format_worked_out(shared, tmp_path, run):
    rows = golden_rows(shared, run)
    write_results(tmp_path, rows)
    errors, upstream, changed = {}, {}, 0
    for name in {row["category"] for row in rows}:
        task = bfcl_task(name)
        saved = task.read_answers(tmp_path)
        answers, settings = saved.answers, saved.settings
        assert settings["reply_format"] == rows[0]["decoder"]
        items = [item for item in task.items if item.id in answers]
        chosen = [answers[item.id] for item in items]
        verdicts = task.score(items, chosen, settings).verdicts
        upstream |= {v.id: v.metrics.get("score_upstream", v.score) for v in verdicts}
        changed += sum(v.score != upstream[v.id] for v in verdicts)
        if run in READ_OTHERWISE:
            verdicts = task.score(items, chosen, {**settings, "as_upstream": True}).verdicts
        errors |= {v.id: v.error for v in verdicts}
    assert (upstream, changed) == ({key: not error for key, error in errors.items()}, READ_OTHERWISE.get(run, 0))
    assert len(errors) == len(rows) == RUNS[run]
    assert departures(run, rows, [errors[row["id"]] for row in rows]) == pinned(run)


def test_edge_cases_get_upstreams_verdicts(shared):
    rows, errors = golden_rows(shared, "model_written_edge_cases"), []
    for row in rows:
        task, answer = bfcl_task(row["category"]), {"result": row["response"]}
        item = next(item for item in task.items if item.id == row["id"].rpartition(":")[2])
        if row["category"] == "format_sensitivity":
            answer = dict.fromkeys(task.styles(item), answer)
        errors.append(next(v.error for v in score_live(task, [item], [answer]).verdicts if v.id == row["id"]))
    assert len(rows) == 99
    assert departures("edge", rows, errors) == pinned("edge")


def test_v1_runs_get_the_forks_verdicts(shared):
    task, runs = bfcl_task("v1_simple", shared / "benchmarks/bfcl/data/v1"), defaultdict(list)
    items = {item.id: item for item in task.items}
    for row in golden_rows(shared, "v1_simple"):
        runs[row["model"]].append(row)
    assert [len(rows) for rows in runs.values()] == [400] * 8
    for run, rows in runs.items():
        settings = {"reply_format": rows[0]["decoder"], "underscore_to_dot": rows[0]["underscore_to_dot"]}
        scores = task.score([items[row["id"]] for row in rows], [{"result": row["response"]} for row in rows], settings)
        assert departures(run, rows, [verdict.error for verdict in scores.verdicts]) == {}


@pytest.mark.parametrize(
    ("task", "run", "published"),
    [
        ("bfcl_v1_simple", "phi3-med4k", 0.8675),
        ("bfcl_v1_simple_structured", "phi3-med4k-outlines", 0.9625),
        ("bfcl_v1_simple", "gpt-4-1106-preview-FC", 0.91),
    ],
)
def test_the_forks_result_files_give_its_published_accuracy(shared, task, run, published):
    folder = shared / "benchmarks/bfcl/data/v1"
    row = score_saved(task, folder / "result" / run, {"data_dir": folder})["results"][task]
    assert row["score,none"] == pytest.approx(published)
    assert "custom data" not in row["alias"]


def test_every_prompt_is_upstreams(shared):
    found = {}
    for name in [*SINGLE_TURN, *MULTI_TURN, "format_sensitivity"]:
        task = bfcl_task(name)
        context = RunContext(prepared=task.protocol(RunContext()))
        for item in task.items:
            keys = task.styles(item) if name == "format_sensitivity" else [item.id]
            for key, prompt in zip(keys, next(task.converse(item, context)), strict=True):
                pairs = [[message["role"], message["content"]] for message in prompt.content]
                found[key] = hashlib.sha256(json.dumps(pairs).encode()).hexdigest()[:16]
    golden = json.loads(gzip.decompress((shared / "benchmarks/bfcl/golden/prompt_digests.json.gz").read_bytes()))
    assert len(found) == len(golden) == 9641
    assert [key for key in golden if found[key] != golden[key]] == []


@pytest.mark.parametrize("name", [name for name in DATASETS if name != "v1_simple"])
def test_the_wheel_counts_as_official(name):
    provenance = bfcl_task(name).provenance
    assert provenance.official_data
    assert provenance.official_wording


@pytest.mark.parametrize("name", [name for name in DATASETS if name != "v1_simple"])
def test_the_task_file_gives_the_official_size(name):
    assert catalog.definition(f"bfcl_{name}").metadata.items == len(bfcl_task(name).items)
