"""Times `custom_judge` as whole processes on generated rows. With `--judge MODEL` it times only a local judge."""

import argparse
import json
import random
import tempfile
from pathlib import Path

from benchmarks.processes import print_table, timed
from lm_eval_ext.benchmarks.custom import BENCHMARK


def write_rows(path: Path, count: int) -> Path:
    """Writes instructions of 20 words, and references and responses of 40, all drawn from the sample's words."""
    sample = (BENCHMARK.locate("sample").root / "test.jsonl").read_text(encoding="utf-8")
    words = " ".join(text for line in sample.splitlines() for text in json.loads(line).values()).split()
    draw = random.Random(count).choices
    lengths = {"instruction": 20, "output": 40, "response": 40}
    rows = [{name: " ".join(draw(words, k=length)) for name, length in lengths.items()} for _ in range(count)]
    path.write_text(json.dumps(rows), encoding="utf-8")
    return path


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench custom", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--judge", metavar="MODEL")
    arguments = parser.parse_args(argv)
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
