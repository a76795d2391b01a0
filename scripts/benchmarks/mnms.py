"""Times the m&ms commands without a model, on a split that is repeated to the official size and to ten times that."""

import argparse
import json
import tempfile
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

from benchmarks.processes import print_table, timed
from lm_eval_ext.benchmarks.mnms import BENCHMARK
from lm_eval_ext.benchmarks.mnms.data import read_split, split_file
from lm_eval_ext.benchmarks.mnms.options import DEFAULT_SPLIT
from lm_eval_ext.benchmarks.mnms.plans import as_program
from lm_eval_ext.sources.files import write_text

# Upstream's plan evaluator on local files. What it imports only for final results is left out, in its favour.
PEER = """
import json, sys, unittest.mock
for name in "open_clip", "skimage", "skimage.metrics", "pycocotools", "pycocotools.coco", "pycocotools.cocoeval":
    sys.modules[name] = unittest.mock.Mock()
sys.path.insert(0, sys.argv[1])
from mnms.evaluation.evaluator import MNMEvaluator
gold, predicted = ([json.loads(line) for line in open(path)] for path in sys.argv[2:])
print(MNMEvaluator(gold, predicted, "gt", "json").evaluate()[0])
"""


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("scripts/bench mnms", description=__doc__)
    parser.add_argument(
        "--rows", type=Path, default=split_file(BENCHMARK.locate("sample"), DEFAULT_SPLIT), help="a split"
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[882, 8820])
    parser.add_argument("--upstream", type=Path, help="a checkout, to time its evaluator too (needs Levenshtein)")
    options = parser.parse_args(argv)
    requests = read_split(options.rows).requests
    table = []
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            chosen = list(zip(range(size), cycle(requests)))
            rows = [{"id": n, "user_request": f"{one.text} ({n})", "plan_str": str(one.plan)} for n, one in chosen]
            split = _write_lines(folder / f"{DEFAULT_SPLIT}.json", rows)
            nodes = _write_lines(folder / "nodes.jsonl", ({"id": n, "prediction": one.plan} for n, one in chosen))
            code = _write_lines(
                folder / "code.jsonl", ({"id": n, "prediction": as_program(one.plan)} for n, one in chosen)
            )
            results, executed, data = folder / "results.json", folder / "executed", ["--data-dir", folder]
            feedback = {"data_dir": name, "verify": True, "execute": True, "max_reply": 2}
            commands = {
                "lm_eval": ["lm_eval", "--model", "dummy", "--tasks", "mnms_json", "--output_path", folder / "run"],
                "score mnms_json": ["lm-eval-ext", "score", "mnms_json", nodes, *data, "--output", results],
                "score mnms_code": ["lm-eval-ext", "score", "mnms_code", code, *data],
                "export": ["lm-eval-ext", "export", results, "--to", folder / "exported"],
                "execute": ["lm-eval-ext", "execute", "gold", *data, "--to", executed],
                "grade": ["lm-eval-ext", "grade", executed, "--gold", executed],
            }
            commands["lm_eval"] += ["--metadata", json.dumps({"mnms": feedback})]
            if options.upstream:
                commands["upstream's evaluator"] = ["python", "-B", "-c", PEER, options.upstream, split, nodes]
            table += [(label, size, *timed(command)) for label, command in commands.items()]
    print_table(table, ["Command", "Items", "Seconds", "Peak MB"])


def _write_lines(path: Path, rows: Iterable[object]) -> Path:
    return write_text(path, "".join(f"{json.dumps(row)}\n" for row in rows))
