"""Writes saved runs whose verdicts a test chooses, and runs `lm-eval-ext` commands on them."""

import json
import re

import msgspec
from click.testing import CliRunner

from lm_eval_ext.api import Verdict
from lm_eval_ext.cli.main import main
from lm_eval_ext.results.record import FORMAT, KEY, GroupRecord, Record, Signature, TaskRecord


def scored(scores, **fields):
    """Returns a verdict for each score, with the ids q0000, q0001 and so on."""
    return [Verdict(f"q{number:04}", float(score), **fields) for number, score in enumerate(scores)]


def flipped(size, worse=0, better=0):
    """Returns the verdicts of two runs, between which `worse` items go wrong and `better` items go right.

    Half of the remaining items are right in both runs.
    """
    steady = [number % 2 for number in range(size - worse - better)]
    return scored([1] * worse + [0] * better + steady), scored([0] * worse + [1] * better + steady)


def record(tasks, groups=None, model="model", fields=None, **signature):
    """Returns the record of a run. `fields` holds further fields of every task's record."""
    defaults = {"version": 1, "wording": "w", "options": {}, "fewshot": 0, "template": "none", "system": "none"}
    records = {
        name: TaskRecord(
            benchmark="made",
            signature=Signature(name, **{**defaults, "data": f"data of {name}", "generation": {}, **signature}),
            marks=[],
            data_dir=None,
            answers={verdict.unit: verdict.reply or "A reply" for verdict in verdicts},
            verdicts=[verdict.without_text() for verdict in verdicts],
            **(fields or {}),
        )
        for name, verdicts in tasks.items()
    }
    weighed = {name: GroupRecord(weights, []) for name, weights in (groups or {}).items()}
    return Record(FORMAT, "0", {"name": model}, records, weighed)


def write_run(folder, tasks, groups=None, logs=False, with_usage=False, **signature):
    """Writes a results file, and sample logs if `logs` is true, for each task's verdicts. Returns the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    stored = msgspec.to_builtins(record(tasks, groups, folder.name, **signature))
    for task in stored["tasks"].values() if with_usage else ():
        usage = {"prompt_tokens": 300, "output_tokens": 40, "requests": 1, "seconds": 1.5}
        task["item_usage"] = dict.fromkeys(task["answers"], usage)
        task["usage"] = {name: count * len(task["answers"]) for name, count in usage.items()}
    (folder / "results_1.json").write_text(json.dumps({"results": {}, KEY: stored}, indent=2))
    for name, verdicts in tasks.items() if logs else ():
        lines = (
            {
                "item": verdict.unit,
                "verdicts": [msgspec.to_builtins(verdict)],
                "transcript": [
                    {"messages": [{"role": "user", "content": verdict.question}], "reply": verdict.reply or ""}
                ],
            }
            for verdict in verdicts
        )
        (folder / f"samples_{name}_1.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def write_pair(folder, tasks, groups=None, **signature):
    """Returns the folders of two runs, given each task's two lists of verdicts and the second run's signature."""
    return [
        write_run(folder / "before", {name: pair[0] for name, pair in tasks.items()}, groups),
        write_run(folder / "after", {name: pair[1] for name, pair in tasks.items() if pair[1]}, groups, **signature),
    ]


def command(*arguments):
    """Runs `lm-eval-ext` in this process, and returns click's result."""
    return CliRunner().invoke(main, list(map(str, arguments)), env={"HF_HUB_OFFLINE": None}, catch_exceptions=False)


def findings(before, after, *options):
    """Returns the exit status of `compare` and its findings, keyed by name, or by `NAME/METRIC` for other metrics."""
    result = command("compare", before, after, "--json", "-", *options)
    found = json.loads(result.stdout)["findings"]
    return result.exit_code, {f["name"] + ("" if f["metric"] == "score" else f"/{f['metric']}"): f for f in found}


def page_data(folder, *arguments):
    """Writes a report, and returns its HTML and the item data that its script reads."""
    assert command("report", *arguments, "--output", folder / "report.html").exit_code == 0
    html = (folder / "report.html").read_text()
    return html, json.loads("".join(re.findall(r'<script type="text/plain">(.*?)</script>', html)))
