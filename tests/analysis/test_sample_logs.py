"""Tests the reading of results and sample logs in the layouts of older versions of lm-eval."""

import json
import tracemalloc

import pytest

from lm_eval_ext.analysis import sample_logs
from lm_eval_ext.analysis.baseline import read_snapshot
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from support.made_runs import command, findings

ARGUMENTS = "pretrained=org/model,dtype=float32"
DATE = "2024-09-01T10-00-00.000001"


def write_old_run(folder, minor, right, size=40, logs=True, tasks=("sums",), prompt="2+2=", **config):
    """Writes a run as lm-eval 0.4.`minor` lays it out. Its two filters find `right` and `right + 3` items right."""
    marks = {name: [float(n < count) for n in range(size)] for name, count in (("strict", right), ("loose", right + 3))}
    row = {"alias": "sums"}
    for name, scores in marks.items():
        mean = sum(scores) / size
        row |= {f"em,{name}": mean, f"em_stderr,{name}": (mean * (1 - mean) / (size - 1)) ** 0.5}
    config |= {
        "metric_list": [{"metric": "em", "aggregation": "mean", "higher_is_better": True}],
        "filter_list": [{"name": name} for name in marks],
    }
    results = {
        "results": dict.fromkeys(tasks, row),
        "configs": dict.fromkeys(tasks, config),
        "config": {"model_args": ARGUMENTS},
    }
    lines = [
        {"doc_id": n, "arguments": [[prompt, {}]], "em": score}
        | ({"doc_hash": str(n), "arguments": {"gen_args_0": {"arg_0": prompt}}} if minor >= 3 else {})
        | ({"filter": name} if minor >= 6 else {})
        for name, scores in marks.items()
        for n, score in enumerate(scores)
    ]
    if minor >= 3:
        results["n-samples"] = {task: {"original": size, "effective": size} for task in tasks}
    elif len(tasks) > 1:
        results["results"]["group"], results["groups"] = row, {"group": row}
    folder.mkdir()
    (folder / (f"results_{DATE}.json" if minor >= 3 else "results.json")).write_text(json.dumps(results))
    for task in tasks if logs else ():
        if minor >= 3:
            (folder / f"samples_{task}_{DATE}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        else:
            (folder / f"pretrained__org__model,dtype__float32_{task}.jsonl").write_text(json.dumps(lines, indent=2))
    return folder


@pytest.mark.parametrize("minors", [(0, 0), (3, 3), (0, 6), (6, 3)])
def test_old_logs_pair_as_new_ones_do(tmp_path, minors, monkeypatch):
    monkeypatch.setattr(sample_logs, "CHUNK_CHARACTERS", 7)
    new = findings(write_old_run(tmp_path / "a", 6, 30), write_old_run(tmp_path / "b", 6, 20))
    assert findings(write_old_run(tmp_path / "c", minors[0], 30), write_old_run(tmp_path / "d", minors[1], 20)) == new
    assert (new[0], new[1]["sums/em,loose"]["worse"]) == (1, [str(n) for n in range(23, 33)])


def test_old_results_without_logs_are_judged_by_their_standard_errors(tmp_path):
    runs = [write_old_run(tmp_path / str(right), 0, right, logs=False, tasks=tuple("abcdefgh")) for right in (30, 23)]
    found = json.loads(command("compare", *runs, "--json", "-").stdout)
    [whole] = found["whole_run"]
    assert (found["run"], found["findings"][0]["size"]) == ("org/model", 40)
    assert (whole["status"], whole["method"], whole["size"]) == ("fail", "standard errors", 320)


def test_results_of_lm_eval_0_3_are_refused_as_such(tmp_path):
    (tmp_path / "results.json").write_text('{"results": {"piqa": {"acc": 0.7, "acc_stderr": 0.01}}, "versions": {}}')
    result = command("compare", tmp_path, tmp_path)
    assert (result.exit_code, "lm-eval 0.3" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ({"trust_remote_code": True, "num_proc": 8}, 0),
        ({"download_mode": "force_redownload"}, 0),
        ({"revision": "x"}, 2),
    ],
)
def test_only_options_that_choose_the_data_must_agree(tmp_path, arguments, status):
    old = write_old_run(tmp_path / "a", 6, 30, logs=False)
    assert findings(old, write_old_run(tmp_path / "b", 6, 30, logs=False, dataset_kwargs=arguments))[0] == status


def test_a_baseline_of_format_1_whose_digest_has_a_loading_option_still_compares(tmp_path):
    run = write_old_run(tmp_path / "a", 6, 30, logs=False, dataset_kwargs={"trust_remote_code": True})
    command("baseline", run, "--output", tmp_path / "baseline.json")
    stored = json.loads((tmp_path / "baseline.json").read_text())
    source = dict.fromkeys(("dataset_path", "dataset_name", "test_split", "validation_split", "process_docs"))
    source["dataset_kwargs"] = {"trust_remote_code": True}
    del stored["conditions"]["sums"]["dataset as loaded"]
    stored["conditions"]["sums"]["dataset"] = digest(json.dumps(source, sort_keys=True))
    (tmp_path / "baseline.json").write_text(json.dumps(stored | {"lm_eval_ext_baseline": 1}))
    assert findings(tmp_path / "baseline.json", run)[0] == 0


def test_other_tasks_of_different_lengths_are_paired_between_models(tmp_path):
    runs = write_old_run(tmp_path / "a", 6, 30, 100), write_old_run(tmp_path / "b", 6, 20, doc_to_text="Other")
    finding = findings(*runs, "--models")[1]["sums/em,strict"]
    assert (finding["baseline"], finding["run"], finding["status"]) == (0.75, 0.5, "A better")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_survives_an_editor(tmp_path, encoding):
    run = write_old_run(tmp_path / "a", 6, 30)
    before, log = read_snapshot(run), next(run.glob("samples_*"))
    log.write_text(log.read_text().replace("\n", "\n\n") + log.read_text().strip(), encoding, newline="\r\n")
    assert read_snapshot(run) == before


def test_doc_ids_may_be_written_with_a_decimal_point(tmp_path):
    run = write_old_run(tmp_path / "a", 6, 30)
    before, log = read_snapshot(run), next(run.glob("samples_*"))
    log.write_text(log.read_text().replace(', "arguments"', '.0, "arguments"'))
    assert read_snapshot(run) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"doc_id": 2, "em"', "line 3: this is not valid JSON"),
        ("7", "line 3: expected a JSON object"),
        ('{"a":' * 100_000, "line 3: this is nested too deeply"),
        ('{"doc_id": 0, "filter": "strict", "em": 0}', "line 3: doc_id 0 occurs twice"),
        ("{}", "line 3: the field 'doc_id' is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_line_is_named(tmp_path, line, message):
    run = write_old_run(tmp_path / "a", 6, 30)
    log = next(run.glob("samples_*"))
    lines = log.read_text().splitlines()
    log.write_text("\n".join([*lines[:2], line, *lines[3:]]))
    with pytest.raises(InputError, match=message):
        read_snapshot(run)


@pytest.mark.parametrize("minor", [0, 6])
def test_a_log_is_never_held_in_memory(tmp_path, minor):
    run = write_old_run(tmp_path / "a", minor, 30, size=200, prompt="x" * 50_000)
    tracemalloc.start()
    read_snapshot(run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < next(run.glob("*.jsonl")).stat().st_size / 5


def test_figures_that_lm_eval_wrote_as_text_are_read(tmp_path):
    run = write_old_run(tmp_path / "a", 6, 30)
    before, path = read_snapshot(run), next(run.glob("results_*"))
    results = json.loads(path.read_text())
    results["results"]["sums"] = {key: str(value) for key, value in results["results"]["sums"].items()}
    path.write_text(json.dumps(results))
    assert read_snapshot(run) == before


@pytest.mark.parametrize(("version", "status"), [(1.0, 0), (1.1, 2)])
def test_counts_and_versions_may_be_written_with_a_decimal_point(tmp_path, version, status):
    runs = [write_old_run(tmp_path / name, 6, 30, logs=False) for name in "ab"]
    for run, stated, size in zip(runs, (1, version), (40, 40.0), strict=True):
        path = next(run.glob("results_*"))
        written = {"versions": {"sums": stated}, "n-samples": {"sums": {"effective": size}}}
        path.write_text(json.dumps(json.loads(path.read_text()) | written))
    assert findings(*runs)[0] == status
