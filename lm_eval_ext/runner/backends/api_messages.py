"""Writes a history as chat APIs take it.

A message's `provider_fields` hold the provider's own fields of that message under "message", and those of each of its
calls, in order, under "calls".
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lm_eval_ext.api import Message
from lm_eval_ext.runner.backends.request import Request


def for_wire(message: Message, omitted: Collection[str]) -> Message:
    """Returns a message with its calls' arguments as JSON text, and with the provider's fields back in their places."""

    def kept(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in omitted}

    own = message.get("provider_fields") or {}
    sent = {name: value for name, value in message.items() if name != "provider_fields"} | kept(own.get("message", {}))
    if "tool_calls" in message:
        sent["tool_calls"], on_calls = [], iter(own.get("calls", ()))
        for call in message["tool_calls"]:
            arguments = call["function"]["arguments"]
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            sent["tool_calls"].append(
                {**call, "function": {**call["function"], "arguments": text}, **kept(next(on_calls, {}))}
            )
    return sent


def one_call_a_turn(context: Any) -> Any:
    """Returns a history in which each call has a message of its own, as Llama's template on a server demands."""
    if isinstance(context, str):
        return context
    messages: list[Message] = []
    # The messages for the later calls of one turn. Each goes after the result of the call before it.
    waiting: list[Message] = []
    for message in context:
        first, *later = message.get("tool_calls") or [None]
        messages.append({**message, "tool_calls": [first]} if later else message)
        if message["role"] != "tool":
            waiting = [{"role": "assistant", "content": "", "tool_calls": [call]} for call in reversed(later)]
        elif waiting:
            messages.append(waiting.pop())
    return messages if len(messages) == len(context) + _later_calls(context) else context


def _later_calls(messages: Sequence[Message]) -> int:
    return sum(len(message["tool_calls"]) - 1 for message in messages if message.get("tool_calls"))


def provider_field_names(request: Request) -> frozenset[str]:
    messages = () if isinstance(request.context, str) else request.context
    owned = [message["provider_fields"] for message in messages if message.get("provider_fields")]
    return frozenset(
        name for own in owned for fields in (own.get("message", {}), *own.get("calls", ())) for name in fields
    )
