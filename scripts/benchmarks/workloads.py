"""Requests to time, made by the pack's own tasks from the data that LM_EVAL_EXT_DATA selects."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lm_eval_ext import catalog
from lm_eval_ext.api import RunContext, drive
from lm_eval_ext.errors import Unavailable
from lm_eval_ext.runner.generation import GenerationConfig, configure

# A task or group, the number of its items, and a cap on new tokens.
NAMED = {"shopping": "shopping_mmlu:96:100", "bfcl": "bfcl_simple_python:48:96", "mnms": "mnms_json:32:48"}
SHOTS = 5


@dataclass(frozen=True)
class Workload:
    name: str
    method: str
    arguments: list[tuple[Any, ...]]


def build(name: str, tokenizer: Any) -> Workload:
    if name == "five_shot":
        choices = [item for item in _shopping_items() if item.kind == "multiple_choice"]
        head = "".join(f"{item.question.rstrip()} {item.gold}\n\n" for item in choices[:SHOTS])
        pairs = [(head + item.question.rstrip(), f" {digit}") for item in choices[SHOTS:][:48] for digit in range(4)]
        return Workload(name, "loglikelihood", pairs)
    if name in ("unshared", "perplexity"):
        # A number in front keeps any two prompts apart.
        texts = [f"{index}. {item.question}" for index, item in enumerate(_shopping_items()[::2][:48])]
        if name == "perplexity":
            return Workload(name, "loglikelihood_rolling", [(text,) for text in texts])
        return Workload(name, "generate_until", [(text, {"until": [], "max_gen_toks": 32}) for text in texts])
    task, count, cap = NAMED.get(name, name).split(":")

    def render(messages: Any, *_: Any) -> str:
        return tokenizer.apply_chat_template(list(messages), tokenize=False, add_generation_prompt=True)

    arguments = []
    context = RunContext(tokenizer.name_or_path, render=render, supports_grammar=True)
    for definition, loaded in _available(task):
        config = GenerationConfig(defaults=definition.generation_kwargs)
        items = loaded.items[: int(count) - len(arguments)]
        prepared = replace(context, prepared=drive(loaded.prepare(items, context), lambda prompts: []))
        for item in items:
            prompt = configure(next(loaded.converse(item, prepared))[0], config)
            text = prompt.content if isinstance(prompt.content, str) else render(prompt.content)
            settings = {"until": list(prompt.stop), "max_gen_toks": min(prompt.max_tokens, int(cap))}
            arguments.append((text + prompt.prefill, settings | dict(prompt.constraint or {})))
    return Workload(name, "generate_until", arguments)


def scaled(workload: Workload, times: int) -> Workload:
    """Copies that share their prefixes as the originals do, and nothing with each other."""
    if times == 1:
        return workload
    copies = [(f"{copy}\n{first}", *rest) for copy in range(times) for first, *rest in workload.arguments]
    return Workload(f"{workload.name} x{times}", workload.method, copies)


def _shopping_items() -> list[Any]:
    return [item for _, loaded in _available("shopping_mmlu") for item in loaded.items]


def _available(group: str) -> Iterator[tuple[Any, Any]]:
    """Yields the definition and the loaded task of each task that the data has items for."""
    for definition in map(catalog.definition, catalog.leaves(group)):
        with suppress(Unavailable):
            yield definition, definition.load()
