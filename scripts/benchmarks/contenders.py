"""Times one run of a workload, by a model class or by a server."""

import copy
import logging
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import requests
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.workloads import Workload
from lm_eval_ext.models.engine.cpu.layers import prepack
from lm_eval_ext.models.gaudi_hf import GaudiHF
from lm_eval_ext.models.loading.tokenizer import load_tokenizer

# The warm-up is long enough that the weights are read from disk and prepacked, which counts as loading.
WARM_UP = [Instance("generate_until", {}, ("Warm up. " * 200, {"max_gen_toks": 16}), 0)]


@dataclass(frozen=True)
class Timing:
    seconds: float
    answers: list[Any]
    peak_bytes: int | None = None
    floor_seconds: float | None = None
    tokens: str = ""


def time_model(workload: Workload, arguments: dict[str, Any], batch_size: int | None) -> Timing:
    """Times `hf` at a batch size, or `gaudi_hf` for None. Call it in a new process, to get the run's peak memory."""
    logging.disable(logging.WARNING)
    arguments = arguments | {"tokenizer": load_tokenizer(arguments["pretrained"])}
    lm = GaudiHF(**arguments) if batch_size is None else HFLM(**arguments, batch_size=batch_size)
    lm.generate_until(WARM_UP, disable_tqdm=True)
    before = copy.copy(getattr(lm, "stats", None))
    instances = [Instance(workload.method, {}, request, index) for index, request in enumerate(workload.arguments)]
    began = time.perf_counter()
    answers = getattr(lm, workload.method)(instances, disable_tqdm=True)
    seconds = time.perf_counter() - began
    on_cuda = lm.device.type == "cuda"
    peak = torch.cuda.max_memory_allocated() if on_cuda else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    if batch_size is not None:
        return Timing(seconds, answers, peak)
    stats = lm.stats.since(before)
    num_logits = stats.computed_prompt_tokens if workload.method == "loglikelihood_rolling" else stats.generated_tokens
    floor = _floor(lm.model, stats.computed_prompt_tokens + stats.generated_tokens, num_logits)
    tokens = f"{stats.prompt_tokens:,} / {stats.computed_prompt_tokens:,} / {stats.generated_tokens:,}"
    return Timing(seconds, answers, peak, floor, tokens)


@torch.no_grad()
def _floor(model: Any, tokens: int, num_logits: int) -> float:
    """Returns the seconds that the linear layers alone would take, at the largest one's best rate on 1,024 rows."""
    head = model.get_output_embeddings()
    layers = [it for it in model.modules() if isinstance(it, torch.nn.Linear) and it is not head]
    largest = max(layers, key=lambda it: it.weight.numel())
    rows = largest.weight.new_ones(1024, largest.in_features)
    packed = prepack(largest).values() if rows.is_cpu else ()
    best = float("inf")
    for forward in [largest, *packed] * 20:
        began = time.perf_counter()
        forward(rows)[0, 0].item()
        best = min(best, time.perf_counter() - began)
    products = tokens * sum(it.weight.numel() for it in layers) + num_logits * head.weight.numel()
    return products * best / (1024 * largest.weight.numel())


def time_server(workload: Workload, url: str, model: str, tokenizer: Any) -> Timing | None:
    """Times a llama.cpp or vLLM server through /v1/completions, with the same token ids and all requests at once.

    Returns None for a workload that scores prompts, which llama.cpp cannot do.
    """
    if workload.method != "generate_until":
        return None

    def complete(request: tuple[Any, ...]) -> str:
        prompt, settings = request
        body = {"model": model, "prompt": tokenizer.encode(prompt), "temperature": 0, "stop": settings["until"]}
        reply = requests.post(
            f"{url}/v1/completions", json=body | {"max_tokens": settings["max_gen_toks"]}, timeout=3600
        )
        reply.raise_for_status()
        return reply.json()["choices"][0]["text"]

    began = time.perf_counter()
    # The first request goes alone, so that a prefix cache has something to offer the rest.
    complete((workload.arguments[0][0], {"until": [], "max_gen_toks": 1}))
    with ThreadPoolExecutor(256) as threads:
        answers = list(threads.map(complete, workload.arguments))
    return Timing(time.perf_counter() - began, answers)
