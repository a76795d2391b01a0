"""Times `custom_judge` as whole processes on generated rows. With `--judge MODEL` it times only a local judge.

With `--turns N...` it times the scoring of `custom_tools` instead, in CPU seconds.
"""

import argparse
import json
import random
import resource
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

from benchmarks.processes import print_table, timed
from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.custom import BENCHMARK
from lm_eval_ext.results.lm_eval_layout import to_lm_eval_results
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.scoring import score_task, sign


def write_rows(path: Path, count: int) -> Path:
    """Writes instructions of 20 words, and references and responses of 40, all drawn from the sample's words."""
    sample = (BENCHMARK.locate("sample").root / "test.jsonl").read_text(encoding="utf-8")
    words = " ".join(text for line in sample.splitlines() for text in json.loads(line).values()).split()
    draw = random.Random(count).choices
    lengths = {"instruction": 20, "output": 40, "response": 40}
    rows = [{name: " ".join(draw(words, k=length)) for name, length in lengths.items()} for _ in range(count)]
    path.write_text(json.dumps(rows), encoding="utf-8")
    return path


def write_tools_run(folder: Path, turns: int) -> Path:
    """Writes the sample's logs with ever new order numbers, and the answers of a model that errs in every fifth log."""
    definition = catalog.definition("custom_tools")
    sample = (definition.benchmark.locate("sample").root / "test.jsonl").read_text(encoding="utf-8")
    logs, written = folder / "logs.jsonl", 0
    with logs.open("w", encoding="utf-8") as file:
        for line in cycle(sample.splitlines(keepends=True)):
            if written >= turns:
                break
            file.write(line.replace("B-", f"B{written}-"))
            written += line.count('"role": "assistant"')
    task = definition.with_options({"data_dir": str(logs)}).load()
    answers = []
    for number, log in enumerate(task.items):
        slip = {"order_id": "0"} if number % 5 == 0 else {}
        made = [[{"name": c.name, "arguments": json.dumps(c.arguments | slip)} for c in t.calls] for t in log.turns]
        answers.append({"turns": [{"calls": calls} for calls in made]})
    signature = sign(definition, task, task.settings(None))
    result = score_task(definition, task, signature, task.items, answers, customiser=None, replies={})
    write_results(to_lm_eval_results([result], {}, {"name": "scripted"}, with_samples=False), folder / "results.json")
    return folder / "results.json"


def time_tools(sizes: Sequence[int]) -> None:
    table = []
    for turns in sizes:
        with tempfile.TemporaryDirectory() as folder:
            # Another process writes the run, since a child's peak memory starts at its parent's.
            with ProcessPoolExecutor(1) as pool:
                run = pool.submit(write_tools_run, Path(folder), turns).result()
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            _, peak = timed(["lm-eval-ext", "score", "custom_tools", run])
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            table.append((turns, Path(folder, "logs.jsonl").stat().st_size / 1e6, seconds, peak))
    print_table(table, ("Turns", "File MB", "CPU seconds", "Peak MB"))


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench custom", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--judge", metavar="MODEL")
    parser.add_argument("--turns", type=int, nargs="+")
    arguments = parser.parse_args(argv)
    if arguments.turns:
        time_tools(arguments.turns)
        return
    table = []
    with tempfile.TemporaryDirectory() as folder:
        for count in arguments.rows:
            rows = write_rows(Path(folder, f"{count}.json"), count)
            score = ["lm-eval-ext", "score", "custom_judge", rows]
            plain = [*score, "--option=embedder=none"]
            by_metric = "--option=metric=rouge_l"
            metadata = json.dumps({"custom": {"data_dir": str(rows), "embedder": "none", "metric": "rouge_l"}})
            commands: dict[str, list[object]] = {
                "score, no embedder": [*plain, by_metric],
                "lm_eval, dummy model": ["lm_eval", "--model=dummy", "--tasks=custom_judge", "--metadata", metadata],
            }
            if count == min(arguments.rows):
                commands["score"] = [*score, by_metric]
            if arguments.judge:
                judged = [*plain, f"--option=judge_args=pretrained={arguments.judge},dtype=float32"]
                commands = {f"score, judge={kind}": [*judged, f"--option=judge={kind}"] for kind in ("gaudi_hf", "hf")}
            table += [(name, count, *timed(command)) for name, command in commands.items()]
    print_table(table, ("Command", "Rows", "Seconds", "Peak MB"))
