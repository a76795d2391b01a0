"""Checks and times gaudi_hf on a card, with random weights, beside hf and vLLM."""

import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks import card_workloads
from benchmarks.card_counts import llama_config, word_tokenizer
from benchmarks.card_workloads import Turn
from lm_eval_ext.models.device import choose
from lm_eval_ext.models.gaudi_hf import GaudiHF

SMALL = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2}
# `hf` is slow, so it gets two batches of the requests.
HF_BATCH = 32
MAX_LENGTH = 8192


def compare_with_hf(device: str) -> tuple[int, int, float]:
    """Returns how many replies of a small float32 model are `hf`'s, of how many, and the largest gap in scores."""
    model, tokenizer = _model(device, torch.float32, SMALL), word_tokenizer()
    # On a card, this is enough requests for the engine to plan ahead.
    turns = [
        Turn(it[0].tokens[:300], 8, 8) for it in card_workloads.bfcl_single_turn(0.002 if device == "cpu" else 0.02)
    ]
    pairs = [Instance("loglikelihood", {}, (_text(turn), " t1 t2"), 0) for turn in turns]
    ours = GaudiHF(model, tokenizer=tokenizer, max_length=MAX_LENGTH, layout="static")
    theirs = HFLM(model, tokenizer=tokenizer, max_length=MAX_LENGTH, batch_size=HF_BATCH)
    replies = zip(*(_generate(lm, turns) for lm in (ours, theirs)), strict=True)
    scores = zip(*(lm.loglikelihood(pairs, disable_tqdm=True) for lm in (ours, theirs)), strict=True)
    if not ours.use_engine:
        raise SystemExit("The engine failed its self-check.")
    if dropped := getattr(ours._engine and ours._engine.layout, "dropped", None):
        print(f"\nThese did not work on this device, so the times are without them: {', '.join(dropped)}.")
    return sum(left == right for left, right in replies), len(turns), max(abs(a[0] - b[0]) for a, b in scores)


def rates(contender: str, device: str, is_small: bool) -> dict[str, float]:
    """Returns a contender's output tokens per second on each workload, in its second run, so without compiling."""
    sizes, share = (SMALL, 0.0005) if is_small else ({}, 0.1)
    workloads = {"Shopping": card_workloads.shopping(share), "BFCL": card_workloads.bfcl_single_turn(2 * share)}
    run = _vllm(sizes) if contender == "vllm" else _lm_eval_model(contender, device, sizes)
    found = {}
    for name, dialogues in workloads.items():
        turns = [dialogue[0] for dialogue in dialogues]
        if contender == "hf":  # It batches only requests with the same limit, so they all get the mean.
            limit = round(sum(turn.reply_length for turn in turns) / len(turns))
            turns = [Turn(turn.tokens, limit, limit) for turn in turns[: 2 * HF_BATCH]]
        run(turns)
        began = time.perf_counter()
        found[name] = run(turns) / (time.perf_counter() - began)
    return found


def _lm_eval_model(contender: str, device: str, sizes: dict[str, int]) -> Callable[[list[Turn]], int]:
    arguments = {"tokenizer": word_tokenizer(), "max_length": MAX_LENGTH, "batch_size": HF_BATCH}
    lm = (GaudiHF if contender == "gaudi_hf" else HFLM)(_model(device, torch.bfloat16, sizes), **arguments)

    def run(turns: list[Turn]) -> int:
        if engine := getattr(lm, "_engine", None):
            engine.reset_prefix_cache()
        return sum(len(reply.split()) for reply in _generate(lm, turns))

    return run


def _vllm(sizes: dict[str, int]) -> Callable[[list[Turn]], int]:
    from vllm import LLM, SamplingParams

    with tempfile.TemporaryDirectory() as folder:
        llama_config(**sizes, architectures=["LlamaForCausalLM"]).save_pretrained(folder)
        llm = LLM(folder, load_format="dummy", skip_tokenizer_init=True, dtype="bfloat16", max_model_len=MAX_LENGTH)

    def run(turns: list[Turn]) -> int:
        llm.reset_prefix_cache()
        prompts = [{"prompt_token_ids": turn.tokens.tolist()} for turn in turns]
        settings = [SamplingParams(temperature=0, max_tokens=turn.reply_length, ignore_eos=True) for turn in turns]
        return sum(len(it.outputs[0].token_ids) for it in llm.generate(prompts, settings, use_tqdm=False))

    return run


def _model(device: str, dtype: torch.dtype, sizes: dict[str, int]) -> Any:
    torch.manual_seed(0)
    with choose(device):
        return transformers.AutoModelForCausalLM.from_config(llama_config(**sizes), torch_dtype=dtype).eval()


def _generate(lm: Any, turns: list[Turn]) -> list[str]:
    arguments = [(_text(turn), {"max_gen_toks": turn.reply_length}) for turn in turns]
    return lm.generate_until([Instance("generate_until", {}, it, 0) for it in arguments], disable_tqdm=True)


def _text(turn: Turn) -> str:
    return " ".join(f"t{token}" for token in turn.tokens.tolist())
