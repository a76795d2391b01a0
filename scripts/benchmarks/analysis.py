"""Times `compare`, `baseline` and `report` as whole processes on synthetic runs, or measures the gate's error rates."""

import argparse
import json
import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.processes import print_table, timed
from lm_eval_ext.api import Verdict

# The synthetic runs are written by code in tests/support.
sys.path.append(str(Path(__file__).parents[2] / "tests"))

TASKS = 20
WORDS = [f"word{number}" for number in range(5000)]


def synthetic_items(size: int, run: int) -> list[tuple[int, str, str]]:
    """Returns a score, a prompt of about 900 characters and a reply for each item. Each run flips 2% of the scores."""
    shared, own = random.Random(0), random.Random(run + 1)
    text = " ".join(shared.choices(WORDS, k=100_000))

    def passage(number: int, length: int, generator: random.Random) -> str:
        start = generator.randrange(len(text) - length)
        return f"{number} {text[start : start + length]}"

    return [
        ((shared.random() < 0.6) ^ (own.random() < 0.02), passage(n, 900, shared), passage(n, 180, own))
        for n in range(size)
    ]


def pack_run(folder: Path, size: int, run: int) -> Path:
    """Writes a run of the pack's tasks, with sample logs, and returns its folder."""
    from support.made_runs import write_run

    verdicts = [
        Verdict(f"item_{n}", float(score), error=None if score else "wrong", question=prompt, reply=reply, gold="1")
        for n, (score, prompt, reply) in enumerate(synthetic_items(size, run))
    ]
    tasks = {f"task_{number}": verdicts[number::TASKS] for number in range(TASKS)}
    return write_run(folder, tasks, {"all": dict.fromkeys(tasks, 1 / TASKS)}, logs=True, with_usage=True)


def other_run(folder: Path, size: int, run: int) -> Path:
    """Writes a run of an ordinary lm-eval task, with its sample log, and returns its folder."""
    folder.mkdir()
    items = synthetic_items(size, run)
    with (folder / "samples_task_1.jsonl").open("w") as log:
        for n, (score, prompt, reply) in enumerate(items):
            exchange = {"arguments": {"gen_args_0": {"arg_0": prompt}}, "resps": [[reply]], "filtered_resps": [reply]}
            hashes = dict.fromkeys(("doc_hash", "prompt_hash", "target_hash"), f"{n:064x}")
            line = {"doc_id": n, "doc": {"text": prompt}, "target": "1", "filter": "none", **exchange, **hashes}
            print(json.dumps(line | {"metrics": ["acc"], "acc": float(score)}), file=log)
    row = {"acc,none": sum(score for score, _, _ in items) / size, "sample_len": size}
    results = {"results": {"task": row}, "higher_is_better": {"task": {"acc": True}}}
    (folder / "results_1.json").write_text(json.dumps(results))
    return folder


def time_commands(sizes: list[int]) -> None:
    rows = []
    for size in sizes:
        for kind, make in (("the pack's", pack_run), ("another", other_run)):
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                # Other processes write the runs, because a command's peak memory starts from that of this process.
                with ProcessPoolExecutor() as executor:
                    old, new = executor.map(make, [folder / "old", folder / "new"], [size] * 2, [0, 1])
                commands = {
                    "baseline": ["baseline", old, "--output", folder / "baseline.json"],
                    "compare": ["compare", old, new, "--tolerance", 0.1],
                    "report": ["report", old, new, "--output", folder / "report.html"],
                }
                rows += [(name, kind, size, *timed(["lm-eval-ext", *command])) for name, command in commands.items()]
    rows.append(("--help", "", "", *timed(["lm-eval-ext", "--help"])))
    print_table(rows, ("Command", "Tasks", "Items", "Seconds", "Peak MB"))


def simulate(runs: int) -> None:
    from support.flip_simulation import SHAPES, drops_caught, false_alarms, simulated_comparison

    rows = [
        (
            f"Equal models, {shape[0]} x {shape[1]:,} items, {accuracy:.0%} right",
            false_alarms(range(runs), shape, accuracy),
        )
        for shape in SHAPES
        for accuracy in (0.6, 0.1)
        # The steady items' accuracy matters only to the inconclusive verdict, which large tasks never get.
        if accuracy == 0.6 or shape[1] < 1000
    ]
    seeds = range(runs, 2 * runs)
    rows.append(("5 points lost on one of 50 x 1,000 items", drops_caught(seeds)))
    everywhere = (simulated_comparison(seed, (20, 40), drop=0.05, damaged=20) for seed in seeds)
    rows.append(("5 points lost on each of 20 x 40 items", sum(each.exit_status != 0 for each in everywhere)))
    print_table([(name, count, 100 * count / runs) for name, count in rows], ("Runs", f"Stopped, of {runs:,}", "%"))


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("scripts/bench analysis", description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--simulate", type=int, metavar="RUNS", help="count the gate's errors instead")
    arguments = parser.parse_args(argv)
    simulate(arguments.simulate) if arguments.simulate else time_commands(arguments.items)
