"""Small random checkpoints, requests and a local task for the tests of gaudi_hf."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import torch
import transformers
from lm_eval.api.instance import Instance

from lm_eval_ext.models.loading.tokenizer import load_tokenizer

# Three key/value heads do not divide between two ranks, and DeepSpeed deals out widths in units of 64.
SIZES = {
    "hidden_size": 192,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "head_dim": 32,
    "max_position_embeddings": 8192,
    "initializer_range": 0.1,
}
QUESTIONS = [
    ("The kettle boiled, so she made", [" tea", " a long journey north"]),
    ("Question: What is 12 + 30?\nAnswer:", [" 42", " 18"]),
    ("A", [" bird sang.", " the"]),
    ("After three days of rain the river had risen above the old stone", [" bridge", " pencil"]),
    ("def double(x):\n    return", [" 2 * x", " None"]),
]


@cache
def tokenizer():
    """SmolLM2's rules and chat template over a vocabulary small enough to keep the output layer cheap."""
    smol = load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    text = [Path(json.__file__).read_text(), *(context + "".join(choices) for context, choices in QUESTIONS)]
    return smol.train_new_from_iterator(text, 1024)


def save_model(folder, kind="llama", dtype=torch.float32, seed=0, shard_size="1GB", **changes):
    words = tokenizer()
    ids = {"bos_token_id": words.bos_token_id, "eos_token_id": words.eos_token_id, "pad_token_id": words.pad_token_id}
    config = transformers.AutoConfig.for_model(kind, **{**SIZES, **ids, "vocab_size": len(words), **changes})
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        if parameter.ndim == 1:  # Biases and norms start as constants, which would hide a wrong split.
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    words.save_pretrained(folder)
    return str(folder)


def scores(lm):
    pairs = [(context, choice) for context, choices in QUESTIONS for choice in choices]
    return [score for score, _ in lm.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs])]


def replies(lm, tokens=6):
    settings = {"until": [], "max_gen_toks": tokens}
    return lm.generate_until([Instance("generate_until", {}, (context, settings), 0) for context, _ in QUESTIONS])


def largest_gap(left, right):
    return max(abs(a - b) for a, b in zip(left, right, strict=True))


def write_choice_task(folder):
    """An ordinary lm-eval task named `choices`, which does not pass through the pack's harness."""
    folder.mkdir(exist_ok=True)
    rows = [{"question": context, "choices": choices} for context, choices in QUESTIONS]
    (folder / "rows.json").write_text(json.dumps(rows))
    task = {
        "task": "choices",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "rows.json")}, "cache_dir": str(folder / "datasets")},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
        "target_delimiter": "",
        "metric_list": [{"metric": "acc"}],
    }
    (folder / "choices.yaml").write_text(json.dumps(task))
    return str(folder)


def program(name):
    return str(Path(sys.executable).with_name(name))


def run(command, cwd, **variables):
    """Run a program with the bundled samples as its data."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
    environment = os.environ | {"LM_EVAL_EXT_DATA": "sample", "OMP_NUM_THREADS": "1", "PYTHONPATH": path, **variables}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=500, check=False)
