"""Checks a model by scoring a few sentences three ways: on the engine, on `hf`'s path, and in FP8.

It also checks each shape of the static layout, and measures the speed of generation.
"""

import gc
import time
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from lm_eval.api.instance import Instance

from lm_eval_ext.cli.doctor.finding import Finding
from lm_eval_ext.models.engine import self_check
from lm_eval_ext.models.engine.static_layout import ROW_BUCKETS, StaticLayout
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
# The requests whose speed is measured, and the tokens of each reply.
CPU_REQUESTS, CARD_REQUESTS, NEW_TOKENS = 8, 256, 16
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
        if lm.layout == "static":
            yield _check_buckets(lm)
        yield _measure_speed(lm)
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


def _check_buckets(lm: GaudiHF) -> Finding:
    """Compares a step of each size with the plain model. A card compiles each anew, so each can be wrong by itself."""
    engine, tokens = lm.ensure_engine(), lm.tok_encode(self_check.TEXT)
    assert engine
    longest = min(engine.limits.max_tokens, engine.max_exact_length, lm.max_length)
    limit = lm.self_check_tolerance or self_check.default_tolerance(engine.model, engine.autocast)
    errors = {rows: self_check.step_error(engine, tokens, rows, limit) for rows in ROW_BUCKETS if rows <= longest}
    if wrong := [f"{rows} rows ({error:.1%})" for rows, error in errors.items() if not error <= limit]:
        return Finding("FAIL", f"Logits differ from the plain model's in steps of {', '.join(wrong)}.")
    largest = max(errors.values(), default=0)
    if isinstance(engine.layout, StaticLayout) and engine.layout.dropped:
        return Finding("note", f"Steps are right, but slower, without {' and '.join(engine.layout.dropped)}.")
    return Finding("ok", f"{len(errors)} sizes of step: logits at most {largest:.1%} apart (limit {limit:.1%})")


def _measure_speed(lm: GaudiHF) -> Finding:
    """Times the second of two runs, since a card compiles during the first."""
    count = CPU_REQUESTS if lm.target.type == "cpu" else CARD_REQUESTS
    for run in range(2):
        requests = [(f"{run} {number}. {OPENING}", {"max_gen_toks": NEW_TOKENS}) for number in range(count)]
        results: dict[int, Any] = {}
        began = time.perf_counter()
        lm.generate_stream(requests, results.__setitem__)
    rate = sum(result.output_tokens for result in results.values()) / (time.perf_counter() - began)
    return Finding("ok", f"{count} short requests at once generate {rate:,.0f} tokens/s")


def _scores(lm: GaudiHF) -> list[float]:
    pairs = [(OPENING + context, ending) for context, endings in ENDINGS.items() for ending in endings]
    results = lm.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs], disable_tqdm=True)
    lengths = [len(lm.tok_encode(ending, add_special_tokens=False)) for _, ending in pairs]
    return [score / length for (score, _), length in zip(results, lengths, strict=True)]


def _compare(subject: str, found: Sequence[float], expected: Sequence[float], limit: float) -> Finding:
    gap = fmean(abs(left - right) for left, right in zip(found, expected, strict=True))
    return Finding("ok" if gap <= limit else "FAIL", f"{subject}: {gap:.2g} nats a token apart (limit {limit})")
