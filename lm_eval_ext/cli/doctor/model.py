"""Checks a model by scoring a few sentences three ways: on the engine, on `hf`'s path, and in FP8."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from lm_eval.api.instance import Instance

from lm_eval_ext.cli.doctor.finding import Finding
from lm_eval_ext.models.fp8.cuda import OLDEST_CAPABILITY
from lm_eval_ext.models.gaudi_hf import GaudiHF
from lm_eval_ext.models.versions import installed

# The sentences share an opening and differ in length and ending, so that a fault in packing shows.
OPENING = "The museum opens at nine and closes at five. Tickets cost twelve pounds, and children enter free. "
ENDINGS = {
    "A family of two adults and a child pays": (" twenty-four pounds.", " nothing at all on weekdays."),
    "Someone who arrives at six will find the doors": (" closed for the day.", " wide open."),
    "Question: When does it open?\nAnswer:": (" At nine in the morning.", " Bananas are yellow."),
    "On the first floor, beyond the shop and the long gallery of maps, there is": (" a small cafe.", " the sea."),
}
# The limits are mean differences in log-probability per token, in nats. Rounding alone stays far below them.
PACKING_LIMITS = {"float32": 0.001}
PACKING_LIMIT = 0.15
FP8_LIMIT = 0.75
_FP8_ARGUMENTS = ("fp8", "quant_config", "calibration")


def check(arguments: Mapping[str, Any]) -> Iterator[Finding]:
    lm = GaudiHF(**{key: value for key, value in arguments.items() if key not in _FP8_ARGUMENTS}, fp8=False)
    name, kind, dtype = lm.model_name, lm.target.type, lm.describe()["dtype"]
    lacks_fp8 = kind == "cuda" and torch.cuda.get_device_capability(lm.target) < OLDEST_CAPABILITY
    wanted, packed = lm.use_engine, _scores(lm)
    settings = {"until": [], "max_gen_toks": 6, "do_sample": False}
    (reply,) = lm.generate_until([Instance("generate_until", {}, (f"{OPENING}It opens at", settings), 0)], True)
    yield Finding("ok", f"{name} ({dtype}) continues 'It opens at' with {reply!r}")
    plain = packed
    if lm.use_engine:
        lm.use_engine = False
        plain = _scores(lm)
        yield _compare("Packed against plain scoring", packed, plain, PACKING_LIMITS.get(dtype, PACKING_LIMIT))
    elif wanted:
        yield Finding("warn", "The engine is off for this model, for the reason logged above. Runs will be slower.")
    del lm
    gc.collect()

    libraries = {"hpu": ["neural-compressor"], "cuda": ["torchao"], "cpu": ["neural-compressor", "torchao"]}
    asked = any(map(arguments.get, _FP8_ARGUMENTS))
    if arguments.get("fp8") is False or kind not in libraries or (lacks_fp8 and not asked):
        return
    if not asked and not all(map(installed, libraries[kind])):
        yield Finding("note", "FP8 is not checked, as it is not installed. docs/gaudi.md says how to add it.")
        return
    lm = GaudiHF(**{**arguments, "pretrained": name, "fp8": True})
    described = lm.describe()
    subject = f"FP8 ({described['fp8']}, {described['fp8_details']['layers']} layers) against {dtype}"
    yield _compare(subject, _scores(lm), plain, FP8_LIMIT)


def _scores(lm: GaudiHF) -> list[float]:
    pairs = [(OPENING + context, ending) for context, endings in ENDINGS.items() for ending in endings]
    results = lm.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs], disable_tqdm=True)
    lengths = [len(lm.tok_encode(ending, add_special_tokens=False)) for _, ending in pairs]
    return [score / length for (score, _), length in zip(results, lengths, strict=True)]


def _compare(subject: str, found: Sequence[float], expected: Sequence[float], limit: float) -> Finding:
    gap = fmean(abs(left - right) for left, right in zip(found, expected, strict=True))
    return Finding("ok" if gap <= limit else "FAIL", f"{subject}: {gap:.2g} nats a token apart (limit {limit})")
