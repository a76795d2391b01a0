"""Reshapes a history of OpenAI-shaped messages into one that a given chat template accepts and shows in full."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, takewhile
from typing import Any

from lm_eval_ext.api import Message
from lm_eval_ext.api.conversation import EMPTY_REPLY
from lm_eval_ext.runner.chat.tool_support import ToolSupport
from lm_eval_ext.runner.chat.turns import CallStyle
from lm_eval_ext.tool_calls.calls import Call

# The key in a local model's `provider_fields` that holds its calls as it wrote them.
AS_WRITTEN = "as_written"


def with_calls_shown(messages: Sequence[Message], support: ToolSupport) -> list[Message]:
    """Returns the messages with every call and result in the shape in which the template shows them."""
    shown: list[Message] = []
    index = number = 0
    while index < len(messages):
        message = messages[index]
        index += 1
        if not message.get("tool_calls"):
            shown.append(_plain(message))
            continue
        results = [_plain(result) for result in takewhile(lambda m: m["role"] == "tool", messages[index:])]
        shown += _step(message, results, number, support)
        index, number = index + len(results), number + len(message["tool_calls"])
    return shown


def _plain(message: Message) -> dict[str, Any]:
    """Templates test whether a key is there, so an empty list of calls would pass for a call."""
    kept = {key: value for key, value in message.items() if key not in ("tool_calls", "provider_fields")}
    return kept | {"content": message.get("content") or ""}


def _step(message: Message, results: list[dict[str, Any]], number: int, support: ToolSupport) -> Iterator[Message]:
    """Yields one message with calls, of which the first has this number in the dialogue, and their results."""
    style = support.style or CallStyle()
    calls = [_call(entry["function"]) for entry in message["tool_calls"]]
    ids = [entry.get("id") for entry in message["tool_calls"]]
    results = sorted(results, key=lambda r: ids.index(r.get("tool_call_id")) if r.get("tool_call_id") in ids else 0)
    for offset, (call, result) in enumerate(zip(calls, results, strict=False)):
        result.update(name=call.name, tool_call_id=style.call_id(call.name, number + offset))
    said = _plain(message)
    as_written = (message.get("provider_fields") or {}).get(AS_WRITTEN)
    per_turn = support.calls_per_turn
    if per_turn == 0 or (per_turn == 1 and as_written and support.shows_results_after_text):
        yield said | {"content": as_written or _as_text(said["content"], calls, support)}
        yield from results
        return
    if thought := said.pop("reasoning_content", None):
        said[support.thinking_key] = thought
    if said["content"] and not support.takes_words[bool(thought)]:
        said["content"] = ""
    size = len(calls) if per_turn > 1 else 1
    for start in range(0, len(calls), size):
        yield said | style.message(calls[start : start + size], number + start, said["content"])
        yield from results[start : start + size]
        said = {"content": ""}


def _call(function: Message) -> Call:
    arguments = function.get("arguments")
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return Call(function["name"], arguments if isinstance(arguments, dict) else {})


def _as_text(words: str, calls: Sequence[Call], support: ToolSupport) -> str:
    head, tail = (support.call_format.head, support.call_format.tail) if support.call_format else ("", "")
    objects = (json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False) for call in calls)
    return "\n".join(filter(None, [words, *(head + text + tail for text in objects)]))


def without_empty_replies(messages: Sequence[Message]) -> list[Message]:
    """Some templates and servers refuse a message of the assistant's that says nothing."""

    def is_empty(message: Message) -> bool:
        return message["role"] == "assistant" and not (
            message.get("tool_calls") or (message.get("content") or "").strip()
        )

    return [{**message, "content": EMPTY_REPLY} if is_empty(message) else message for message in messages]


def with_markers_broken(messages: Sequence[Message]) -> list[Message]:
    """Some templates refuse a reply that spells one of their own tokens."""

    def broken(message: Message) -> Message:
        return {key: value.replace("<|", "< |") if isinstance(value, str) else value for key, value in message.items()}

    return [broken(message) if message["role"] == "assistant" else message for message in messages]


def as_user(messages: Sequence[Message], role: str) -> list[Message]:
    """Returns the messages with those of `role` given to the user, and neighbouring user messages joined."""
    joined: list[Message] = []
    for is_user, run in groupby(messages, lambda message: message["role"] in (role, "user")):
        turns = list(run)
        joined += [{"role": "user", "content": "\n\n".join(turn["content"] for turn in turns)}] if is_user else turns
    return joined
