import csv
import json
from dataclasses import replace

import pytest

from lm_eval_ext.benchmarks.bfcl.export import export
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import read_run
from lm_eval_ext.results.usage import Prices
from lm_eval_ext.runner.saved import score_saved
from support.bfcl import golden_rows, read_lines, write_lines, write_results
from support.scripted import ScriptedLM


def exported(results, folder, model, prices=None):
    results["lm_eval_ext"]["model"]["name"] = model
    (folder / "results.json").write_text(json.dumps(results, default=str))
    return export(replace(read_run(folder / "results.json"), prices=prices), folder / "out")


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_recorded_run_becomes_upstreams_files(shared, tmp_path):
    rows = golden_rows(shared, "v4_Qwen_Qwen3-8B")
    exported(score_saved("bfcl", write_results(tmp_path / "in", rows)), tmp_path, "Qwen/Qwen3-8B")
    rows = [row for row in rows if row["category"] == "live_multiple"]
    lines = read_lines(tmp_path / "out/result/Qwen_Qwen3-8B/live/BFCL_v4_live_multiple_result.json")
    assert [(line["id"], line["result"]) for line in lines] == [(row["id"], row["response"]) for row in rows]
    header, *failures = read_lines(tmp_path / "out/score/Qwen_Qwen3-8B/live/BFCL_v4_live_multiple_score.json")
    assert {f["id"]: f["error_type"] for f in failures} == {r["id"]: r["error_type"] for r in rows if not r["valid"]}
    assert header["total_count"] - header["correct_count"] == len(failures)
    memory = read_lines(tmp_path / "out/score/Qwen_Qwen3-8B/agentic/memory/kv/BFCL_v4_memory_kv_score.json")
    assert memory[1]["error"]["error_type"].startswith("agentic:")
    (overall,) = table(tmp_path / "out/score/data_overall.csv")
    # As `bfcl evaluate` writes them for this run.
    figures = {"Overall Acc": "27.90%", "Non-Live AST Acc": "88.79%", "Live Acc": "80.16%", "Memory Acc": "14.41%"}
    figures |= {"Multi Turn Acc": "0.00%", "Web Search Acc": "N/A", "Irrelevance Detection": "81.21%"}
    assert {column: overall[column] for column in figures} == figures


def test_an_exported_run_scores_the_same_again(evaluate, tmp_path):
    def reply(prompt):
        call = '[{"name": "tides.next_high", "arguments": {"harbour": "Whitby"}}]'
        return call if "Whitby" in prompt else "[tides.next_high()]"

    tasks = ["bfcl_irrelevance", "bfcl_v1_simple", "bfcl_format_sensitivity", "bfcl_multi_turn_base"]
    model = ScriptedLM(reply)
    model.max_length, model.tok_encode = 100, lambda text, **_: [0] * (999 if "Goldberg" in text else 1)
    results = evaluate(model, tasks, metadata={"data_dir": "sample"})
    written = exported(results, tmp_path, "=cmd|../../x")
    assert all(tmp_path / "out" in path.resolve().parents for path in written)
    assert table(tmp_path / "out/score/data_live.csv")[0]["Model"] == "'=cmd|../../x (sample)"
    for task in tasks:
        again = score_saved(task, tmp_path / "out/result", {"data_dir": "sample"})
        assert again["results"][task]["score,none"] == pytest.approx(results["results"][task]["score,none"])
    assert [results["results"][task]["score,none"] for task in tasks[:2]] == [0, 0.25]


def test_a_limited_run_weighs_the_live_categories_by_their_full_sizes(shared, tmp_path):
    rows = golden_rows(shared, "v4_Qwen_Qwen3-8B")
    right = next(row for row in rows if row["category"] == "live_multiple" and row["valid"])
    wrong = next(row for row in rows if row["category"] == "live_simple" and not row["valid"])
    exported(score_saved("bfcl_live", write_results(tmp_path / "in", [right, wrong]), partial=True), tmp_path, "m")
    (live,) = table(tmp_path / "out/score/data_live.csv")
    assert (live["Live Overall Acc"], live["AST Summary"]) == (f"{1053 / 1351:.2%}", "N/A")


def sample_run(folder, category, results):
    rows = [{"id": f"{category}_{number}", "result": result} for number, result in enumerate(results)]
    return score_saved(f"bfcl_{category}", write_lines(folder / "in.json", rows), {"data_dir": "sample"})


def test_a_later_export_keeps_other_tasks_and_models(tmp_path):
    exported(sample_run(tmp_path, "irrelevance", ["No.", "No."]), tmp_path, "org/a")
    exported(sample_run(tmp_path, "irrelevance", ["No.", "No."]), tmp_path, "b")
    exported(sample_run(tmp_path, "multiple", ["No.", "No."]), tmp_path, "org/a")
    exported(sample_run(tmp_path, "irrelevance", ["No.", "[f(x=1)]"]), tmp_path, "b")
    rows = table(tmp_path / "out/score/data_non_live.csv")
    assert {row["Model"]: (row["Irrelevance Detection"], row["Multiple AST"]) for row in rows} == {
        "org/a (sample)": ("100.00%", "0.00%"),
        "b (sample)": ("50.00%", "N/A"),
    }


def test_score_files_with_upstreams_bare_header_keep_their_row(tmp_path):
    exported(sample_run(tmp_path, "irrelevance", ["No.", "No."]), tmp_path, "org/a")
    bare = write_lines(tmp_path / "out/score/org_a/non_live/BFCL_v4_irrelevance_score.json", [{"accuracy": 0.25}])
    write_lines(tmp_path / "out/result/org_a/non_live/BFCL_v4_irrelevance_result.json", [{"latency": [[1, 2], [6]]}])
    exported(sample_run(tmp_path, "multiple", ["No.", "No."]), tmp_path, "b")
    first, _ = table(tmp_path / "out/score/data_overall.csv")
    assert (first["Model"], first["Overall Acc"], first["Latency Mean (s)"]) == ("org/a (sample)", "1.25%", "3.0")
    bare.write_text("{")
    with pytest.raises(InputError, match=r"irrelevance_score\.json, line 1"):
        exported(sample_run(tmp_path, "multiple", ["No.", "No."]), tmp_path, "b")


@pytest.mark.parametrize(("prices", "cost"), [(Prices(input=2, output=10, cached=1), "15.0"), (None, "N/A")])
def test_usage_fills_tokens_latency_and_cost(tmp_path, prices, cost):
    results = sample_run(tmp_path, "irrelevance", ["No.", "No."])
    results["lm_eval_ext"]["tasks"]["bfcl_irrelevance"] |= {
        "usage": {"prompt_tokens": 3 * 10**6, "cached_tokens": 10**6, "output_tokens": 10**6, "requests": 3},
        "item_usage": {
            "irrelevance_0": {"prompt_tokens": 70, "output_tokens": 5, "requests": 1, "seconds": 1},
            "irrelevance_1": {"requests": 2, "seconds": 6},
        },
    }
    exported(results, tmp_path, "m", prices)
    line = read_lines(tmp_path / "out/result/m/non_live/BFCL_v4_irrelevance_result.json")[0]
    assert (line["input_token_count"], line["output_token_count"], line["latency"]) == (70, 5, 1)
    (row,) = table(tmp_path / "out/score/data_overall.csv")
    assert [row[name] for name in row if name.startswith(("Total Cost", "Latency"))] == [cost, "2.0", "1.41", "2.9"]
