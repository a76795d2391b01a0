"""Times gaudi_hf beside hf at its best batch size, and beside a llama.cpp or vLLM server."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from tabulate import tabulate

from benchmarks import workloads
from benchmarks.contenders import Timing, time_model, time_server
from lm_eval_ext.models.loading.tokenizer import load_tokenizer

# Log-likelihoods count as the same within this.
TOLERANCE = 1e-3


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument(
        "--workloads",
        nargs="+",
        default=[*workloads.NAMED, "five_shot", "unshared", "perplexity"],
        help="shopping, bfcl, mnms, five_shot, unshared, perplexity or TASK:ITEMS:NEW_TOKENS",
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="bfloat16", help="in float32, answers that differ from hf's fail the run")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--static", action="store_true", help="also time gaudi_hf with layout=static")
    parser.add_argument("--batch-sizes", type=int, nargs="*", default=[1, 8, 24], help="of hf; give none to skip it")
    parser.add_argument("--servers", nargs="+", default=[], metavar="URL", help="that hold the same model")
    parser.add_argument("--scale", type=int, nargs="+", default=[1], help="run so many times the requests")
    options = parser.parse_args(argv)
    tokenizer = load_tokenizer(options.model)
    arguments = {"pretrained": options.model, "dtype": options.dtype, "device": options.device}
    rows, differs = [], False
    for name in options.workloads:
        for times in options.scale:
            workload = workloads.scaled(workloads.build(name, tokenizer), times)
            ours = _time_in_new_process(workload, arguments, None)
            peers = {
                f"hf, batch {size}": _time_in_new_process(workload, arguments, size) for size in options.batch_sizes
            }
            best = min(peers, key=lambda peer: peers[peer].seconds, default=None)
            if options.static:
                peers["layout=static"] = _time_in_new_process(workload, arguments | {"layout": "static"}, None)
            differs |= any(_same(ours, peer) < len(ours.answers) for peer in peers.values())
            for url in options.servers:
                if served := time_server(workload, url, options.model, tokenizer):
                    peers[url] = served
            rows.append(_row(workload.name, "gaudi_hf", ours, ours))
            rows += [_row("", peer + " (best)" * (peer == best), timing, ours) for peer, timing in peers.items()]
    print(tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True))
    return int(differs and options.dtype == "float32")


def _time_in_new_process(workload: workloads.Workload, arguments: dict[str, Any], batch_size: int | None) -> Timing:
    context = get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.contenders"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(time_model, workload, arguments, batch_size).result()


def _same(ours: Timing, peer: Timing) -> int:
    return sum(gap <= TOLERANCE for gap in _gaps(ours, peer))


def _gaps(ours: Timing, peer: Timing) -> list[float]:
    pairs = [
        [it[0] if isinstance(it, tuple) else it for it in pair] for pair in zip(ours.answers, peer.answers, strict=True)
    ]
    return [float(left != right) if isinstance(left, str) else abs(left - right) for left, right in pairs]


def _row(workload: str, contender: str, timing: Timing, ours: Timing) -> dict[str, str]:
    same = f"{_same(ours, timing)}/{len(ours.answers)}"
    if not isinstance(ours.answers[0], str):
        same += f", largest gap {max(_gaps(ours, timing)):.2g}"
    return {
        "Workload": workload,
        "Run by": contender,
        "Seconds": f"{timing.seconds:.1f}",
        "Times ours": f"{timing.seconds / ours.seconds:.1f}",
        "Same answers": same if timing is not ours else "",
        "Peak GB": f"{timing.peak_bytes / 1e9:.2f}" if timing.peak_bytes else "",
        "Floor": f"{timing.floor_seconds / timing.seconds:.0%}" if timing.floor_seconds else "",
        "Tokens: prompt / computed / generated": timing.tokens,
    }
