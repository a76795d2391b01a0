"""Reads the body of an API's answer, in the shape of OpenAI, of Anthropic or of SGLang's own endpoint."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lm_eval_ext.api import ToolCall
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.backends.api_errors import ApiError
from lm_eval_ext.runner.backends.request import Completion, Request

# An empty reply takes no more tokens than this, for its channel header and the end of its turn.
MAX_FRAMING_TOKENS = 10
# The reasons for which providers end a reply, in lower case.
_CUT_OFF = {"length", "max_tokens", "model_length", "model_context_window_exceeded", "repetition"}
_FAILED = {"error", "abort", "cancelled", "timeout", "network_error", "insufficient_system_resource"}
_CALLED = {"tool_calls", "tool_call", "function_call", "tool_use"}
_MALFORMED = re.compile(r"malformed|unexpected_tool_call|too_many_tool_calls")
_FILTERED = re.compile(r"content_filter|refusal|safety|recitation|prohibited|blocklist|spii|sensitive|guardrail")
# Any other field of a message or a call is the provider's own.
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio"}
_CALL_FIELDS = {"id", "type", "function", "index"}


def read_response(body: Any) -> Completion:
    """Returns the completion in an answer, or raises `ApiError` if the answer reports a failure or holds no reply."""
    try:
        (answer,) = body if isinstance(body, list) else [body]
        if "meta_info" in answer:
            return _from_sglang(answer)
        return _from_anthropic(answer) if answer.get("type") == "message" else _from_openai(answer)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise ApiError(f"Its answer holds no reply: {json.dumps(body, default=str)}", _status_in(body)) from None


def lost_its_output(completion: Completion) -> bool:
    """Returns whether the server counted an answer and returned none, as some do when their parser fails on a call."""
    shown = completion.text.strip() or completion.thinking or completion.tool_calls
    counted = completion.usage.output_tokens - completion.usage.thinking_tokens
    return counted > MAX_FRAMING_TOKENS and not (shown or completion.cut_off or completion.refusal)


def cut_at_stops(completion: Completion, request: Request, payload: Mapping[str, Any]) -> Completion:
    """Cuts a reply at the stop strings that the server was not given."""
    fields = payload.get("sampling_params", payload)
    given = fields.get("stop") or fields.get("stop_sequences") or ()
    start = len(completion.text) - len(completion.text.lstrip())
    ends = [completion.text.find(stop, start) for stop in request.settings["until"] if stop and stop not in given]
    end = min((end for end in ends if end >= 0), default=None)
    return completion if end is None else replace(completion, text=completion.text[:end], cut_off=False)


def _status_in(body: Any) -> int:
    """Gateways answer with status 200, and give the provider's status in the body."""
    error = body.get("error") if isinstance(body, dict) else None
    code = error.get("code") if isinstance(error, dict) else None
    return code if isinstance(code, int) and 400 <= code < 600 else 200


def _from_openai(body: Mapping[str, Any]) -> Completion:
    choice = body["choices"][0]
    # Gateways map the provider's reason to one of OpenAI's, and keep the original beside it.
    native = choice.get("native_finish_reason") or (choice.get("provider_specific_fields") or {}).get(
        "native_finish_reason"
    )
    reasons = {str(reason).lower() for reason in (choice.get("finish_reason"), native) if reason}
    malformed = any(map(_MALFORMED.search, reasons))
    if not malformed and (body.get("error") or choice.get("error") or reasons & _FAILED):
        raise LookupError
    refusal = "" if malformed else next(filter(_FILTERED.search, sorted(reasons)), "")
    cut_off, usage = bool(reasons & _CUT_OFF), _openai_usage(body.get("usage") or {})
    if "text" in choice and "message" not in choice:
        return Completion(choice["text"] + "", cut_off, refusal=refusal, usage=usage)
    message = choice.get("message") or {}
    if not (
        malformed
        or refusal
        or {"role", "content", "tool_calls", "function_call", "reasoning_content", "reasoning"} & message.keys()
    ):
        raise LookupError
    legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
    made = message.get("tool_calls") or legacy
    named = [call for call in made if (call.get("function") or {}).get("name")]
    text, thought = _text_and_thinking(message.get("content"))
    thought = str(message.get("reasoning_content") or message.get("reasoning") or thought)
    kinds = _part_kinds(message.get("content"))
    declined = message.get("refusal") or "refusal" in kinds
    # A gateway whose provider broke off sends an empty message, with null as the reason.
    if "finish_reason" in choice and not (reasons or text or thought or made or declined):
        raise LookupError
    own = {"message": _other_fields(message, _MESSAGE_FIELDS), "calls": [_other_fields(c, _CALL_FIELDS) for c in named]}
    return Completion(
        text or str(message.get("refusal") or ""),
        cut_off,
        thinking=thought,
        tool_calls=tuple(
            _call(number, call.get("id"), call["function"]["name"], call["function"].get("arguments"), cut_off)
            for number, call in enumerate(named)
        ),
        refusal=refusal or ("refusal" if declined else ""),
        malformed_call=malformed or len(named) < len(made) or bool((reasons | kinds) & _CALLED and not named),
        provider_fields=own if own["message"] or any(own["calls"]) else {},
        usage=usage,
    )


def _from_anthropic(body: Mapping[str, Any]) -> Completion:
    reason, blocks, counts = body["stop_reason"], body["content"], body.get("usage") or {}
    text, thought = _text_and_thinking(blocks)
    uses = [block for block in blocks if block["type"] == "tool_use"]
    signed = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
    cached = _count(counts, "cache_read_input_tokens")
    prompt = _count(counts, "input_tokens") + _count(counts, "cache_creation_input_tokens") + cached
    thinking = _count(counts.get("output_tokens_details"), "thinking_tokens")
    return Completion(
        text,
        reason in _CUT_OFF,
        thinking=thought,
        tool_calls=tuple(_call(number, use["id"], use["name"], use["input"]) for number, use in enumerate(uses)),
        refusal="refusal" if reason == "refusal" else "",
        malformed_call=reason in _CALLED and not uses,
        # This is litellm's name for them.
        provider_fields={"message": {"thinking_blocks": signed}, "calls": []} if signed else {},
        usage=Usage(prompt, cached, _count(counts, "output_tokens"), thinking),
    )


def _from_sglang(body: Mapping[str, Any]) -> Completion:
    facts = body["meta_info"]
    reason = facts["finish_reason"]["type"]
    if reason in _FAILED:
        raise LookupError
    counts = (_count(facts, f"{kind}_tokens") for kind in ("prompt", "cached", "completion", "reasoning"))
    return Completion(body["text"] + "", reason in _CUT_OFF, usage=Usage(*counts))


def _text_and_thinking(content: Any) -> tuple[str, str]:
    """Content is text or a list of typed parts. The thinking in a part can again be either."""
    if not isinstance(content, list):
        return (content or "") + "", ""
    text = thought = ""
    for part in content:
        kind = "text" if isinstance(part, str) else part.get("type", "text")
        if kind in ("text", "output_text"):
            text += part if isinstance(part, str) else part["text"]
        elif kind in ("thinking", "reasoning"):
            thought += _text_and_thinking(part.get(kind) or part.get("text"))[0]
    return text, thought


def _part_kinds(content: Any) -> set[str]:
    return {str(part.get("type")) for part in content if isinstance(part, dict)} if isinstance(content, list) else set()


def _call(number: int, given_id: str | None, name: str, arguments: Any, cut_off: bool = False) -> ToolCall:
    # Some servers write nothing for a call without arguments.
    if arguments in (None, "") and not cut_off:
        arguments = {}
    return ToolCall(
        str(given_id or f"call_{number}"), str(name), arguments if isinstance(arguments, str) else json.dumps(arguments)
    )


def _other_fields(record: Mapping[str, Any], standard: set[str]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name not in standard and value not in (None, [], {})}


def _openai_usage(counts: Mapping[str, Any]) -> Usage:
    prompt = _count(counts, "prompt_tokens")
    cached = _count(counts.get("prompt_tokens_details"), "cached_tokens") or _count(counts, "prompt_cache_hit_tokens")
    thinking = _count(counts.get("completion_tokens_details"), "reasoning_tokens") or _count(counts, "reasoning_tokens")
    # Some providers count the thinking only in the total.
    output = max(_count(counts, "completion_tokens"), _count(counts, "total_tokens") - prompt if prompt else 0)
    return Usage(prompt, cached, output, thinking)


def _count(counts: Any, name: str) -> int:
    value = counts.get(name) if isinstance(counts, Mapping) else None
    return int(value) if isinstance(value, int | float) else 0
