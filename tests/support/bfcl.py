"""What the BFCL tests share."""

import gzip
import json
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from lm_eval_ext import catalog
from lm_eval_ext.api import Reply, RunContext, drive, together
from lm_eval_ext.benchmarks.bfcl.dataset import prompt_mode_tasks

DATASETS = {category: definition.dataset for category, definition in prompt_mode_tasks().items()}
SINGLE_TURN = [name for name, dataset in DATASETS.items() if dataset.result_folder in ("non_live", "live")]
MULTI_TURN = [name for name, dataset in DATASETS.items() if dataset.kind == "multi_turn"]


@cache
def bfcl_task(name, data_dir=None):
    """Loads a task once, by default on the official data."""
    return catalog.load_task(f"bfcl_{name}", {"data_dir": data_dir})


def item_of(task, key):
    return next(item for item in task.items if item.id == key)


def score_live(task, items, answers, context=None):
    """Scores answers with the settings of a live run."""
    return task.score(items, answers, task.settings(context or RunContext()))


def verdict_of(name, key, result):
    task = bfcl_task(name)
    return score_live(task, [item_of(task, key)], [{"result": result}]).verdicts[0]


def converse(task, items, script, context=None):
    """Returns the answers of a live run in which `script` turns each prompt into a text or a `Reply`."""
    context = context or RunContext()

    def respond(prompts):
        return [reply if isinstance(reply, Reply) else Reply(reply) for reply in map(script, prompts)]

    task.check(task.items)
    task.check_model(items, context)
    context = replace(context, prepared=drive(task.prepare(items, context), respond))
    return drive(together(task.converse(item, context) for item in items), respond)


def golden_rows(shared, name):
    with gzip.open(shared / f"benchmarks/bfcl/golden/{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_results(folder, rows):
    """Writes golden rows as upstream's result folder."""
    for name in {row["category"] for row in rows}:
        dataset = DATASETS[name]
        lines = [{"id": row["id"], "result": row["response"]} for row in rows if row["category"] == name]
        write_lines(folder / dataset.result_folder / dataset.result_file, lines)
    return folder


def accepted_value(accepted):
    """Returns one value that an answer accepts."""
    value = next(value for value in accepted if value != "")
    if isinstance(value, list):
        return [accepted_value([part]) if isinstance(part, dict) else part for part in value]
    return accepted_arguments(value) if isinstance(value, dict) else value


def accepted_arguments(answer):
    listed = {key: values if isinstance(values, list) else [values] for key, values in answer.items()}
    return {key: accepted_value(values) for key, values in listed.items() if any(value != "" for value in values)}


def chat_tokenizer(folder, template):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = template
    return tokenizer


@contextmanager
def loopback(answer):
    """Yields the address of a server for which `answer(path, JSON body)` gives a status, a body and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = answer(self.path, json.loads(sent or "null"))
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
