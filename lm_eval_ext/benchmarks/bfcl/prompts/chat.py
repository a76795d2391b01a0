"""Builds the messages of a conversation, in prompt mode or with tools, for a local model or an API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.api import Message, Prompt, Reply
from lm_eval_ext.api.conversation import EMPTY_REPLY
from lm_eval_ext.benchmarks.bfcl.data.validation import Function
from lm_eval_ext.benchmarks.bfcl.dataset import Language
from lm_eval_ext.benchmarks.bfcl.decoding.as_written import saved_form
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.prompts.functions import as_tools, with_language_notes
from lm_eval_ext.benchmarks.bfcl.prompts.system import DEFAULT_STYLE, PromptStyle, prepend_system, system_prompt
from lm_eval_ext.benchmarks.bfcl.prompts.wording import BfclWording
from lm_eval_ext.tool_calls.calls import Call
from lm_eval_ext.tool_calls.unparsed import is_call_left_as_text


@dataclass(frozen=True)
class CallProtocol:
    """How functions, calls and their results pass between a task and the model of one run."""

    wording: BfclWording
    dialect: Dialect
    # The functions are passed as tools, instead of being described in a system prompt.
    passes_tools: bool = False
    chat_api: bool = False

    @property
    def saved_keys(self) -> tuple[str, ...]:
        """The keys under which an answer holds its replies."""
        local_tools = self.dialect.reply_format == "template" and not self.chat_api
        return ("result", "parsed") if local_tools else ("result",)

    def saved_reply(self, reply: Reply) -> dict[str, Any]:
        """Returns the reply under `result` as upstream's files hold it, and under `parsed` as the parser read it."""
        parsed = [{call.name: call.arguments} for call in reply.tool_calls] or reply.text
        local_tools = self.passes_tools and not self.chat_api
        result = saved_form(reply.raw_text, self.dialect.reply_format) if local_tools else parsed
        return dict(zip(self.saved_keys, (result, parsed), strict=False))

    def calls(self, reply: Reply) -> list[Call]:
        """Returns the calls to run for one reply of a dialogue."""
        return self.dialect.executable_calls(self.saved_reply(reply)[self.saved_keys[-1]])

    def is_malformed(self, reply: Reply, tools: Sequence[Mapping[str, Any]]) -> bool:
        """Returns whether the model began a call that was lost or cannot be read."""
        names = [tool["function"]["name"] for tool in tools]
        # A server whose parser fails on a call returns it as the reply's text, or as thinking with no answer.
        words = reply.text.strip() or reply.thinking
        if names and not reply.tool_calls and is_call_left_as_text(words, names) and not self.calls(reply):
            return True
        if self.passes_tools and not self.chat_api and self.dialect.reply_format != "template":
            # The user has named the format, so the parser's opinion counts only if that format finds no call either.
            return reply.malformed_call and not self.calls(reply)
        return reply.malformed_call or bool(reply.tool_calls and not self.calls(reply))


class ChatHistory:
    """The messages and tools of one conversation so far."""

    def __init__(
        self,
        protocol: CallProtocol,
        opening: Sequence[Message],
        functions: Sequence[Function],
        language: Language = "python",
        style: PromptStyle = DEFAULT_STYLE,
    ) -> None:
        self.protocol = protocol
        noted = with_language_notes(functions, language, protocol.wording)
        self.tools = self._tools(noted) if protocol.passes_tools else []
        opening = _sendable(opening)  # It may quote a memory that the model wrote.
        self.messages = list(opening)
        if not protocol.passes_tools:
            self.messages = prepend_system(system_prompt(noted, protocol.wording, style), opening)
        self.calls = 0

    def prompt(self, constraint: Mapping[str, Any] | None = None) -> Prompt:
        return Prompt(list(self.messages), tools=self.tools, constraint=constraint)

    def offer(self, functions: Sequence[Function]) -> None:
        """Offers functions that were withheld. They join the tools, or in prompt mode a message describes them."""
        text = self.protocol.wording["more_functions"]
        if self.protocol.passes_tools:
            self.tools = [*self.tools, *self._tools(functions)]
        else:
            text = f"{list(functions)}\n{text}"
        self.messages.append({"role": "user", "content": text})

    def add(self, reply: Reply, calls: Sequence[Call], results: Sequence[str]) -> None:
        """Appends the model's reply and the results of its calls."""
        protocol = self.protocol
        given = reply.tool_calls if len(reply.tool_calls) == len(calls) and protocol.chat_api else ()
        ids = [call.id for call in given] or [f"call{self.calls + number:05d}" for number in range(len(calls))]
        self.calls += len(calls)
        said: dict[str, Any] = {"role": "assistant", "content": reply.text}
        if calls and protocol.passes_tools and reply.tool_calls:
            said["tool_calls"] = [
                {"id": key, "type": "function", "function": {"name": str(call.name), "arguments": call.arguments}}
                for key, call in zip(ids, calls, strict=True)
            ]
        elif calls and protocol.passes_tools:  # Only the format that the user named reads these calls.
            said["content"] = reply.raw_text or reply.text
        elif protocol.chat_api and not reply.text.strip():
            said["content"] = EMPTY_REPLY
        if reply.thinking and not protocol.chat_api:
            said["reasoning_content"] = reply.thinking
        if reply.provider_fields:
            said["provider_fields"] = reply.provider_fields
        answers = [
            {"role": "tool", "name": str(call.name), "tool_call_id": key, "content": result}
            if protocol.passes_tools
            else {"role": "tool", "name": str(call), "content": result}
            for call, key, result in zip(calls, ids, results, strict=False)
        ]
        # An API takes tool messages only in answer to its own `tool_calls`.
        if answers and protocol.chat_api and "tool_calls" not in said:
            answers = [{"role": "user", "content": repr(answers)}]
        self.messages += _sendable([said, *answers])

    def _tools(self, functions: Sequence[Function]) -> list[Mapping[str, Any]]:
        return as_tools(functions, self.protocol.dialect.shown_name, self.protocol.wording)


def _sendable(value: Any) -> Any:
    """Returns the value as valid JSON. A set or half a surrogate pair in a call would otherwise stop the run."""
    if isinstance(value, Mapping):
        return {_sendable(str(key)): _sendable(inner) for key, inner in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return [_sendable(inner) for inner in value]
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
