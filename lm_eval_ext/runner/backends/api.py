"""The back end for lm-eval's API models. It reads each response itself, as lm-eval drops errors and tool calls."""

import json
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import requests as http
from lm_eval.models.api_models import JsonChatStr
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from lm_eval_ext.api import Message, ToolCall
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends import is_a
from lm_eval_ext.runner.backends.request import TOO_LONG, Completion, MoreRequests, OnFinish, Request
from lm_eval_ext.runner.backends.threaded import ThreadedBackend
from lm_eval_ext.runner.chat import images
from lm_eval_ext.runner.redaction import keys_in, log_without_keys, redact, without_keys

# How OpenAI, Anthropic, vLLM, SGLang, TGI and llama.cpp word a prompt that is beyond the context.
_OVERFLOW = re.compile(r"context.(length|size|window)|maximum model length|prompt is too long|`inputs` tokens", re.I)
# Where the limit on new tokens may be all that is too large, it is halved down to this.
FEWEST_NEW_TOKENS = 16
_TRANSIENT_STATUSES = (408, 409, 429)


class ApiError(Exception):
    def __init__(self, body: str, status: int | None = None) -> None:
        super().__init__(body if status is None else f"HTTP {status}: {body}")
        self.overflow = status not in _TRANSIENT_STATUSES and bool(_OVERFLOW.search(body))
        self.is_transient = not self.overflow and (status is None or status >= 500 or status in _TRANSIENT_STATUSES)


class ApiBackend(ThreadedBackend):
    def __init__(self, lm: Any, chat: bool) -> None:
        super().__init__(lm, max(lm._concurrent, 1) * lm._batch_size)
        self.chat = self.supports_images = chat

    @property
    def name(self) -> str:
        return str(self.lm.model)

    def identity(self) -> Any:
        return [self.name, self.lm.base_url, self.lm._seed]

    def complete(self, requests: Sequence[Request], on_finish: OnFinish, more: MoreRequests = list) -> None:
        # lm-eval logs the body of an error, and some servers repeat the key in it.
        with log_without_keys("lm_eval.models.api_models", self._keys):
            try:
                super().complete(requests, on_finish, more)
            except ApiError as error:
                cause = without_keys(str(error), self._keys())
                raise InputError(f"The API at {redact(self.lm.base_url)} failed. {cause}") from None

    def answer(self, request: Request, stopping: threading.Event) -> Completion:
        if request.continuation is not None:
            raise InputError("An API model cannot score likelihoods for this task. Use --model gaudi_hf.")
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_transient),
            stop=stop_after_attempt(self.lm.max_retries),
            wait=wait_exponential(multiplier=0.5, max=10),
            reraise=True,
        )
        limit = request.settings["max_gen_toks"]
        while True:
            try:
                return retrying(self._post, request, limit)
            except ApiError as error:
                if not error.overflow:
                    raise
                if limit <= FEWEST_NEW_TOKENS:
                    return TOO_LONG
                limit //= 2

    def _post(self, request: Request, limit: int) -> Completion:
        settings = {**request.settings, "max_gen_toks": limit}
        if not settings["until"] and not self.lm.eos_string:
            # lm-eval would send an empty list, or Anthropic a list of one null, and servers refuse those.
            name, nothing = ("stop_sequences", ()) if is_a(self.lm, "AnthropicChat") else ("stop", None)
            settings[name] = nothing
        if self.chat:
            messages = images.for_api(request.context, [image.load() for image in request.images])
            sent = JsonChatStr(json.dumps([_for_wire(message) for message in messages]))
            settings |= {"tools": list(request.tools)} if request.tools else {}
        else:
            sent = self._encoded(request.context) if self.lm.tokenized_requests else request.context
            settings |= {"skip_special_tokens": False} if request.tools else {}
        try:
            body = self.lm.model_call(messages=[sent], generate=True, gen_kwargs=settings)
        except http.HTTPError as error:
            raise ApiError(error.response.text[:1000], error.response.status_code) from None
        except OSError as error:
            raise ApiError(str(error)) from None
        try:
            return _read(body)
        except (LookupError, TypeError, AttributeError):
            raise ApiError(f"Its answer holds no reply: {json.dumps(body, default=str)[:1000]}") from None

    def _encoded(self, text: str) -> Any:
        opened = text.startswith(getattr(self.tokenizer, "bos_token", None) or "\0")
        return self.tokenizer.encode(text, add_special_tokens=False) if opened else self.lm.tok_encode(text)

    def _keys(self) -> set[str]:
        return keys_in(dict(self.lm.header), secret=True)


def _for_wire(message: Message) -> Message:
    def encoded(call: Mapping[str, Any]) -> dict[str, Any]:
        arguments = call["function"]["arguments"]
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return {**call, "function": {**call["function"], "arguments": text}}

    return {**message, "tool_calls": list(map(encoded, message["tool_calls"]))} if "tool_calls" in message else message


def _read(body: Any) -> Completion:
    if body.get("type") == "message":  # Anthropic's shape.
        text = "".join(block["text"] for block in body["content"] if block["type"] == "text")
        return Completion(text, body["stop_reason"] == "max_tokens")
    choice = body["choices"][0]
    if body.get("error") or choice.get("error") or choice.get("finish_reason") in ("error", "abort"):
        raise LookupError
    cut_off = choice.get("finish_reason") in ("length", "content_filter")
    if "message" not in choice:
        return Completion(choice["text"] + "", cut_off)
    message = choice["message"]
    calls = []
    for number, call in enumerate(message.get("tool_calls") or ()):
        arguments = call["function"].get("arguments", "{}")
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        calls.append(ToolCall(call.get("id") or f"call_{number}", call["function"]["name"], text))
    if not {"content", "tool_calls", "reasoning_content", "reasoning", "role"} & message.keys():
        raise LookupError
    thought = message.get("reasoning_content") or message.get("reasoning") or ""
    text = (message.get("content") or message.get("refusal") or "") + ""
    return Completion(text, cut_off, thinking=str(thought), tool_calls=tuple(calls))
