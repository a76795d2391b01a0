"""Times a warm `lm_eval` run of one item, with the pack and with stock lm-eval. The best of several runs counts."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.processes import print_table, timed


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("scripts/bench startup", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # One question that both can run: as a Shopping MMLU skill, and as an ordinary task over the same file.
        rows = folder / "skills/skill1.json"
        rows.parent.mkdir()
        question = {"input_field": "How many legs has a chair? Answer: ", "output_field": "4", "metric": "accuracy"}
        rows.write_text(json.dumps({**question, "task_name": "chairs", "task_type": "multiple-choice"}))
        task = {
            "task": "chairs",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(rows)}},
            "test_split": "test",
            "doc_to_text": "input_field",
            "doc_to_target": "output_field",
            "generation_kwargs": {"until": [], "max_gen_toks": 1},
        }
        (folder / "chairs.yaml").write_text(json.dumps(task))
        run = ["lm_eval", "--device", "cpu", "--model_args", f"pretrained={options.model}", "--model"]
        plain = ["--include_path", folder, "--tasks", "chairs"]
        ours = ["--tasks", "shopping_mmlu_skill1", "--metadata", json.dumps({"data_dir": name})]
        commands = {
            "stock lm-eval, hf": ([*run, "hf", *plain], "0"),
            "gaudi_hf, the same task": ([*run, "gaudi_hf", *plain], "1"),
            "gaudi_hf, the pack's task": ([*run, "gaudi_hf", *ours], "1"),
            "lm-eval-ext --help": (["lm-eval-ext", "--help"], "1"),
        }
        best = {
            label: min(timed(command, LM_EVAL_EXT_AUTOLOAD=hook) for _ in range(options.runs))
            for label, (command, hook) in commands.items()
        }
    print_table((label, *figures) for label, figures in best.items())
