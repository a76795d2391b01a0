"""Small requests that show what a server can do, and whether it works at all."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import PIL.Image

from lm_eval_ext.api import Image
from lm_eval_ext.runner.backends.request import Completion, Request

GREEDY = {"until": [], "do_sample": False, "temperature": 0.0}
_GREETING = "Reply with the word OK."
# A model that thinks before it answers needs this much room in a chat.
_CHAT_TOKENS = 2048
_MARK = "ok-7f3a"
_FILLER = "It takes no arguments, and it changes nothing. " * 8
_FUNCTION = {
    "name": "ping_7f3a",
    "description": f"Checks the connection. {_FILLER}",
    "parameters": {"type": "object", "properties": {}},
}
_TOOLS = ({"type": "function", "function": _FUNCTION},)
_CALL = {"id": "call7f3a0", "type": "function", "function": {"name": _FUNCTION["name"], "arguments": "{}"}}
_SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 1}},
    "required": ["n"],
    "additionalProperties": False,
}


def _asking(text: str, chat: bool, limit: int, **constraint: Any) -> Request:
    context = [{"role": "user", "content": text}] if chat else text
    return Request(context, {**GREEDY, "max_gen_toks": limit, **constraint})


def schema_probe(chat: bool) -> Request:
    text = 'Reply with the JSON {"n": 1}' if chat else "Once upon a"
    return _asking(text, chat, 16, json_schema=_SCHEMA)


def grammar_probe(chat: bool) -> Request:
    return _asking(_GREETING, chat, _CHAT_TOKENS if chat else 16, grammar=f'start: "{_MARK}"')


def obeyed_grammar(completion: Completion) -> bool:
    """Servers ignore fields that they do not know, so only the reply shows that a grammar was applied."""
    return _MARK in completion.text


def features(request: Request) -> tuple[bool, ...]:
    """Returns which of the things that a server may lack altogether this request needs."""
    roles = {message["role"] for message in request.context} if not isinstance(request.context, str) else set()
    constraints = ("grammar" in request.settings, "json_schema" in request.settings)
    return bool(request.tools), bool(request.images), "system" in roles, "tool" in roles, *constraints


def harmless_like(request: Request) -> Request:
    """Returns a request with the same settings and features, and with none of the item's content."""
    tools, images, system, results, *_ = features(request)
    settings = {**request.settings, "max_gen_toks": min(request.settings["max_gen_toks"], 64)}
    if isinstance(request.context, str):
        return replace(request, context=_GREETING, settings=settings)
    messages: list[dict[str, Any]] = [{"role": "system", "content": "Be brief."}] * system
    messages.append({"role": "user", "content": _GREETING})
    if results:
        messages.append({"role": "assistant", "content": "", "tool_calls": [_CALL]})
        messages.append({"role": "tool", "tool_call_id": _CALL["id"], "content": "OK"})
    blank = Image("blank", lambda: PIL.Image.new("RGB", (64, 64), "white"))
    return Request(messages, settings, _TOOLS if tools else (), [blank] * images)


def tools_arrive(send: Callable[[Request], Completion]) -> bool | None:
    """Returns whether a chat API shows its model the tools, or None if the answers do not tell."""
    question = "Check the connection with the tool that you have."
    offered = send(replace(_asking(question, True, 64), tools=_TOOLS))
    if offered.cut_off and not offered.usage.prompt_tokens:  # Only a whole reply can tell.
        offered = send(replace(_asking(question, True, _CHAT_TOKENS), tools=_TOOLS))
    if offered.tool_calls or offered.malformed_call or str(_FUNCTION["name"]) in offered.text + offered.thinking:
        return True
    if not offered.usage.prompt_tokens:
        return None
    # A weak model may not call the tool, but the tool still makes the prompt longer.
    bare = send(_asking(question, True, 64)).usage.prompt_tokens
    if offered.usage.prompt_tokens > bare > 0:
        return True
    counts_tokens = send(_asking(f"{question} {_FILLER}", True, 64)).usage.prompt_tokens > bare > 0
    return False if counts_tokens else None
