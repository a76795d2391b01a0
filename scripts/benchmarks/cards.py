"""Counts the engine's work on a card, with or without one. With a card it also checks and times it. No download."""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Any

from tabulate import tabulate

from benchmarks.card_workloads import WORKLOADS
from lm_eval_ext.models.hpu.environment import set_gaudi_environment


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/bench cards", description=__doc__)
    parser.add_argument("--card-gib", type=int, default=96, help="the memory of the card that is counted for")
    parser.add_argument("--share", type=float, default=1, help="of each workload's items to count")
    parser.add_argument("--device", help="to check and time on; by default a card, if there is one")
    parser.add_argument("--small", action="store_true", help="time a tiny model on a few requests, to try the script")
    options = parser.parse_args(argv)
    set_gaudi_environment(None)  # This must come before torch is imported.
    from benchmarks import card_counts, card_timings
    from lm_eval_ext.models.device import choose

    simulation = card_counts.Simulation(options.card_gib << 30)
    print(tabulate(simulation.count_waits().items(), ["Counted", "Llama 3.1 8B"], "github", disable_numparse=True))
    counts = [simulation.count_work(build(options.share)) for build in WORKLOADS.values()]
    rows = [[name, *(count[name].replace("nan", "none") for count in counts)] for name in counts[0]]
    print(f"\n{tabulate(rows, ['Counted', *WORKLOADS], 'github', disable_numparse=True)}", flush=True)

    device = choose(options.device).type
    if device == "cpu" and not options.device:
        print("\nThere is no card here, so nothing was timed.")
        return 0
    same, total, gap = _in_new_process(card_timings.compare_with_hf, device)
    print(f"\nIn float32, {same} of {total} replies are hf's, and log-likelihoods differ by at most {gap:.2g}.\n")
    contenders = ["gaudi_hf", "hf", *["vllm"] * bool(find_spec("vllm"))]
    rates = [
        {"Output tokens/s": it} | _in_new_process(card_timings.rates, it, device, options.small) for it in contenders
    ]
    print(tabulate(rates, "keys", "github", floatfmt=",.0f"))
    return int(same < total or not gap <= 1e-3)


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Each contender gets the whole card, and gives it back at its end."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()
