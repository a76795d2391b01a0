"""Builds the messages of a conversation, in prompt mode or with tools, for a local model or an API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.api import Message, Prompt, Reply
from lm_eval_ext.benchmarks.bfcl.data.validation import Function
from lm_eval_ext.benchmarks.bfcl.dataset import Language
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.prompts.functions import as_tools, with_language_notes
from lm_eval_ext.benchmarks.bfcl.prompts.system import DEFAULT_STYLE, PromptStyle, prepend_system, system_prompt
from lm_eval_ext.benchmarks.bfcl.prompts.tool_template import call_id, calls_message, saved_form
from lm_eval_ext.benchmarks.bfcl.prompts.wording import BfclWording
from lm_eval_ext.tool_calls.calls import Call


@dataclass(frozen=True)
class CallProtocol:
    """How functions, calls and their results pass between a task and the model of one run."""

    wording: BfclWording
    dialect: Dialect
    # The functions are passed as tools, instead of being described in a system prompt.
    passes_tools: bool = False
    chat_api: bool = False
    # The model is shown its earlier calls as `tool_calls`, instead of the text that it wrote.
    resends_tool_calls: bool = False

    def saved_result(self, reply: Reply) -> Any:
        """Returns the reply as upstream's result files hold it."""
        if reply.tool_calls:
            return [{call.name: call.arguments} for call in reply.tool_calls]
        return (
            saved_form(reply.text, self.dialect.reply_format) if self.passes_tools and not self.chat_api else reply.text
        )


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
        """Offers functions that were withheld. An API gets them as tools, and other models read them in a message."""
        text = self.protocol.wording["more_functions"]
        if self.protocol.passes_tools and self.protocol.chat_api:
            self.tools = [*self.tools, *self._tools(functions)]
        else:
            text = f"{list(functions)}\n{text}"
        self.messages.append({"role": "user", "content": text})

    def add(self, reply: Reply, calls: Sequence[Call], results: Sequence[str]) -> None:
        """Appends the model's reply and the results of its calls."""
        protocol = self.protocol
        ids = [call.id for call in reply.tool_calls] or [call_id(self.calls + n) for n in range(len(calls))]
        self.calls += len(calls)
        said: dict[str, Any] = {"role": "assistant", "content": reply.text}
        if calls and protocol.resends_tool_calls:
            said = calls_message(calls, ids, reply.text if reply.tool_calls else "")
        if reply.thinking and not protocol.chat_api:
            said["reasoning_content"] = reply.thinking
        answers = [
            {"role": "tool", "name": str(call.name), "tool_call_id": key, "content": result}
            if protocol.passes_tools
            else {"role": "tool", "name": str(call), "content": result}
            for call, key, result in zip(calls, ids, results, strict=False)
        ]
        # An API takes tool messages only in answer to its own `tool_calls`.
        if answers and protocol.chat_api and not protocol.passes_tools:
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
