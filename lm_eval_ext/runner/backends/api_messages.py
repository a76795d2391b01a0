"""Writes a history as chat APIs take it.

A message's `provider_fields` hold the provider's own fields of that message under "message", and those of each of its
calls, in order, under "calls".
"""

import json
from collections.abc import Collection, Mapping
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


def provider_field_names(request: Request) -> frozenset[str]:
    messages = () if isinstance(request.context, str) else request.context
    owned = [message["provider_fields"] for message in messages if message.get("provider_fields")]
    return frozenset(
        name for own in owned for fields in (own.get("message", {}), *own.get("calls", ())) for name in fields
    )
