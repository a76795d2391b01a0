"""Times BFCL's commands against `bfcl evaluate`, and structured generation against plain generation and Outlines."""

import argparse
import json
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.processes import print_table, timed
from lm_eval_ext import catalog
from lm_eval_ext.analysis.significance import paired
from lm_eval_ext.api import RunContext
from lm_eval_ext.benchmarks.bfcl.prompts.functions import as_tools
from lm_eval_ext.benchmarks.bfcl.result_files import find_result_file, read_results
from lm_eval_ext.results.record import KEY
from lm_eval_ext.sources.files import write_text
from lm_eval_ext.sources.records import read_json_rows

GROUP = "bfcl_single_turn"
# A name that upstream's registry knows as a prompt-mode model.
PEER_MODEL = "Qwen/Qwen3-8B"
PLAIN = "bfcl_simple_python"
STRUCTURED = f"{PLAIN}_structured"


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("scripts/bench bfcl", description=__doc__)
    kinds = parser.add_subparsers(required=True)
    files = kinds.add_parser(
        "commands", help="score, export and an instant live run, at the real size and ten times it"
    )
    files.add_argument("results", type=Path, help="a prompt-mode result folder with the 13 single-turn categories")
    files.add_argument("--peer", type=Path, help="the `bfcl` command, in an environment of its own")
    files.add_argument("--repeats", type=int, default=3)
    files.set_defaults(run=commands)
    model = kinds.add_parser("structured", help="seconds for each item; --outlines needs that library on PYTHONPATH")
    model.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    model.add_argument("--dtype", default="bfloat16")
    model.add_argument("--items", type=int, default=64)
    model.add_argument("--tokens", type=int, default=128)
    model.add_argument("--outlines", type=int, default=0, metavar="ITEMS")
    model.set_defaults(run=structured)
    arguments = parser.parse_args(argv)
    arguments.run(arguments)


def commands(arguments: argparse.Namespace) -> None:
    rows = []
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            replies = _write_copies(arguments.results, root, copies)
            data = ["--data-dir", root / "bfcl_eval/data"] if copies > 1 else []
            score = ["lm-eval-ext", "score", GROUP, root / "result", *data]
            live = ["lm_eval", "--model", "dummy", "--tasks", GROUP]
            runs: dict[str, list[Any]] = {
                "score": score,
                "score --output": [*score, "--output", root / "run/results.json"],
                "export": ["lm-eval-ext", "export", root / "run", "--to", root / "exported"],
                "lm_eval --model dummy": [*live, "--metadata", json.dumps({"data_dir": str(data[1])})]
                if data
                else live,
            }
            if arguments.peer and copies == 1:
                runs["bfcl evaluate"] = [
                    arguments.peer,
                    "evaluate",
                    "--model",
                    PEER_MODEL,
                    "--test-category",
                    "single_turn",
                ]
            for name, command in runs.items():
                repeats = arguments.repeats if copies == 1 and name in ("score", "bfcl evaluate") else 1
                rows.append((name, replies, *min(timed(command, BFCL_PROJECT_ROOT=scratch) for _ in range(repeats))))
    print_table(rows, ("Command", "Replies", "Seconds", "Peak MB"))


def _write_copies(results: Path, root: Path, copies: int) -> int:
    """Writes the replies and their data, with each row repeated under new ids. Returns the number of replies."""

    def write(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
        lines = ({**row, "id": row["id"] + "+" * copy} for row in rows for copy in range(copies))
        write_text(path, "".join(json.dumps(line) + "\n" for line in lines))

    total = 0
    for leaf in catalog.leaves(GROUP):
        task = catalog.load_task(leaf)
        dataset = task.dataset
        replies = [row.fields for row in read_results(find_result_file(results, dataset), dataset).values()]
        write(root / "result" / PEER_MODEL.replace("/", "_") / dataset.result_folder / dataset.result_file, replies)
        total += len(replies) * copies
        for name in [dataset.data_file, *[f"possible_answer/{dataset.data_file}"] * bool(task.items[0].expected)]:
            write(root / "bfcl_eval/data" / name, [row.fields for row in read_json_rows(task.corpus.file(name))])
    return total


def structured(arguments: argparse.Namespace) -> None:
    from lm_eval import evaluator
    from lm_eval.tasks import TaskManager

    from lm_eval_ext.models.gaudi_hf import GaudiHF

    lm, rows = GaudiHF(pretrained=arguments.model, dtype=arguments.dtype), []
    settings = {"task_manager": TaskManager(), "gen_kwargs": {"max_gen_toks": arguments.tokens}}
    evaluator.add_env_info = lambda results: None  # lm-eval takes seconds to describe the machine.
    evaluator.simple_evaluate(lm, tasks=["bfcl_live_simple_structured"], limit=1, **settings)
    scores = []
    runs = [(PLAIN, arguments.items), (STRUCTURED, arguments.items), (STRUCTURED, arguments.outlines)]
    for task, size in runs[: 2 + bool(arguments.outlines)]:
        lm.release()  # The runs have the same prompts, and none may find them cached.
        start = time.perf_counter()
        results = evaluator.simple_evaluate(lm, tasks=[task], limit=size, **settings)
        seconds, figures = time.perf_counter() - start, results["results"][task]
        rows.append((task, size, seconds / size, f"{figures['score,none']:.1%}", f"{figures['unparsed,none']:.1%}"))
        scores.append(np.array([verdict["score"] for verdict in results[KEY]["tasks"][task]["verdicts"]]))
        print(*rows[-1], flush=True)
    changes = (scores[1] - scores[0]) / len(scores[0])
    errors = (changes - changes.mean()) * (len(changes) / max(len(changes) - 1, 1)) ** 0.5
    evidence = paired(changes.sum(), changes, errors, 1 / len(changes))
    print(f"Structured minus plain: {changes.sum():+.1%} (95% interval {evidence.low:+.1%} to {evidence.high:+.1%})")
    if arguments.outlines:
        rows.append(("Outlines on transformers", arguments.outlines, _outlines(arguments) / arguments.outlines))
    print_table(rows, ("Run", "Items", "Seconds per item", "Accuracy", "Unparsed"))


def _outlines(arguments: argparse.Namespace) -> float:
    """Returns the seconds that Outlines takes on the same prompts, one at a time since each has its own schema."""
    import outlines
    from transformers import AutoModelForCausalLM

    from lm_eval_ext.models.loading.tokenizer import load_tokenizer

    tokenizer = load_tokenizer(arguments.model)
    model = outlines.from_transformers(
        AutoModelForCausalLM.from_pretrained(arguments.model, dtype=arguments.dtype), tokenizer
    )
    task = catalog.load_task(PLAIN)
    protocol = task.protocol(RunContext())

    def generate(item: Any, tokens: int) -> None:
        function = as_tools(item.functions, str, task.wording)[0]["function"]
        call = {"name": {"const": function["name"]}, "arguments": function["parameters"]}
        schema = outlines.types.JsonSchema({"type": "object", "properties": call, "required": list(call)})
        model(
            outlines.inputs.ChatHistory(task.prompt(item, protocol).content),
            schema,
            max_new_tokens=tokens,
            do_sample=False,
        )

    generate(task.items[-1], 2)
    start = time.perf_counter()
    for item in task.items[: arguments.outlines]:
        generate(item, arguments.tokens)
    return time.perf_counter() - start
