"""Times Shopping MMLU without a model, on a skill file that is repeated up to each of several sizes."""

import argparse
import json
import tempfile
from itertools import cycle
from pathlib import Path

import msgspec

from benchmarks.processes import print_table, timed
from lm_eval_ext.benchmarks.shopping_mmlu import BENCHMARK
from lm_eval_ext.sources.records import read_json_rows

TASK = "shopping_mmlu_skill1"


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("scripts/bench shopping", description=__doc__)
    sample = BENCHMARK.locate("sample").root / "skills/skill1_concept.json"
    parser.add_argument("--rows", type=Path, default=sample, help="a skill file")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 20_000, 200_000])
    options = parser.parse_args(argv)
    rows = [row.fields for row in read_json_rows(options.rows)]
    table = []
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            chosen = list(zip(range(size), cycle(rows)))
            encode_lines = msgspec.json.Encoder().encode_lines
            (folder / "skills").mkdir()
            (folder / "skills/skill1.json").write_bytes(encode_lines(row for _, row in chosen))
            # No two replies are equal, so that the embedding model has to encode each one.
            replies = ({"model_output": f"{row['output_field']} {number}"} for number, row in chosen)
            answers, results = folder / "answers.json", folder / "results.json"
            answers.write_bytes(encode_lines(replies))
            commands = {
                "lm_eval": ["lm_eval", "--model", "dummy", "--tasks", TASK, "--output_path", folder / "run"],
                "score": ["lm-eval-ext", "score", TASK, answers, "--data-dir", folder, "--output", results],
                "export": ["lm-eval-ext", "export", results, "--to", folder / "exported"],
            }
            commands["lm_eval"] += ["--metadata", json.dumps({"data_dir": name})]
            table += [(label, size, *timed(command)) for label, command in commands.items()]
    print_table(table, ["Command", "Items", "Seconds", "Peak MB"])
