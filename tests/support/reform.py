"""Loads, edits and answers ReForm-Eval's tasks without lm-eval."""

import base64
import hashlib
import io
import json
from contextlib import contextmanager

from lm_eval_ext import catalog
from lm_eval_ext.api import RunContext, drive, together
from lm_eval_ext.benchmarks.reform.datasets import all_datasets
from lm_eval_ext.results.statistics import estimate


def load_task(name, data_dir="sample", **options):
    return catalog.load_task(f"reform_{name}", {"data_dir": data_dir, **options})


def in_file_order(task):
    return sorted(task.items, key=lambda item: item.number)


def answer_all(task, reply, items=None, context=RunContext()):  # noqa: B008
    """Returns the answers that the function `reply` gives, which takes a prompt."""
    conversations = (task.converse(item, context) for item in items or task.items)
    return drive(together(conversations), lambda prompts: [reply(prompt) for prompt in prompts])


def figures(scores):
    names = {name for verdict in scores.verdicts for name in verdict.metrics}
    return {name: estimate(scores.verdicts, name).value for name in ("score", *names)} | dict(scores.metrics)


def data_file(folder, name):
    return folder / "huggingface_data" / all_datasets()[name].file


@contextmanager
def editing(path):
    contents = json.loads(path.read_text())
    yield contents
    path.write_text(json.dumps(contents))


def pixels(image):
    return hashlib.sha256(image.tobytes()).hexdigest()[:16]


def encoded(image, kind="PNG"):
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return base64.b64encode(buffer.getvalue()).decode()
