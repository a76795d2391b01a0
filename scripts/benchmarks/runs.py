"""Times what the runner adds to a run: the journal on `gaudi_hf`, and waiting on a server with some slow replies."""

import argparse
import json
import statistics
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from unittest import mock

import lm_eval
from lm_eval import evaluator
from lm_eval.api.registry import get_model
from lm_eval.tasks import TaskManager

from benchmarks.processes import print_table
from lm_eval_ext.runner.task_run import TaskRun

FAST_SECONDS, SLOW_SECONDS, SLOW_SHARE = 0.05, 2.0, 0.05


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("scripts/bench runs", description=__doc__)
    parser.add_argument("what", choices=["journal", "dialogues"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args(argv)
    with mock.patch.object(evaluator, "add_env_info"):
        journal(options.model, options.runs) if options.what == "journal" else dialogues(options.runs)


def journal(model: str, runs: int) -> None:
    """Runs Shopping MMLU with and without the journal, in turns. The time includes hashing the weights."""
    lm, manager = get_model("gaudi_hf")(model, device="cpu", dtype="bfloat16"), TaskManager()

    def seconds() -> float:
        start = time.perf_counter()
        lm_eval.simple_evaluate(model=lm, tasks=["shopping_mmlu"], task_manager=manager, predict_only=True)
        return time.perf_counter() - start

    seconds()
    with_journal, without = [], []
    for _ in range(runs):
        with_journal.append(seconds())
        with mock.patch.object(TaskRun, "_open_journal", return_value=None):
            without.append(seconds())
    on, off = statistics.median(with_journal), statistics.median(without)
    print_table([(on, off, f"{on / off - 1:+.1%}")], ["With the journal", "Without", "Added"])


def dialogues(runs: int) -> None:
    """Holds 64 of BFCL's dialogues, 32 requests at once, with a server that makes one call in each turn."""
    manager, rows = TaskManager(), []
    for seed in range(runs):
        with SlowServer(seed) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            arguments = f"model=m,base_url=http://127.0.0.1:{server.server_port},num_concurrent=32"
            lm = get_model("local-chat-completions").create_from_arg_string(arguments)
            lm_eval.simple_evaluate(model=lm, tasks=["bfcl_multi_turn_base"], limit=64, task_manager=manager)
            server.shutdown()
        totals = list(map(sum, server.waits.values()))
        ideal, taken = max(*totals, sum(totals) / 32), server.last_end - server.first_start
        rows.append((seed, sum(map(len, server.waits.values())), ideal, taken, taken / ideal))
    print_table(rows, ["Seed", "Requests", "Ideal", "Seconds", "Ratio"])


class SlowServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, seed: int) -> None:
        super().__init__(("127.0.0.1", 0), SlowHandler)
        self.seed, self.first_start, self.last_end = seed, 0.0, 0.0
        # The delays of each dialogue's replies, by its first question.
        self.waits: dict[str, list[float]] = defaultdict(list)


class SlowHandler(BaseHTTPRequestHandler):
    server: SlowServer

    def do_POST(self) -> None:
        server = self.server
        server.first_start = server.first_start or time.perf_counter()
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        dialogue = messages[1]["content"]
        slow = Random(f"{server.seed} {dialogue} {len(messages)}").random() < SLOW_SHARE
        server.waits[dialogue].append(SLOW_SECONDS if slow else FAST_SECONDS)
        time.sleep(server.waits[dialogue][-1])
        called = messages[-2]["role"] == "assistant" and messages[-2]["content"] == "[pwd()]"
        message = {"role": "assistant", "content": "Done." if called else "[pwd()]"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())
        server.last_end = time.perf_counter()

    def log_message(self, *args: object) -> None:
        pass
