"""One conversation with the model: in prompt mode or with tools, on a local template or an API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.api import Message, Prompt, Reply
from lm_eval_ext.benchmarks.bfcl.categories import Language
from lm_eval_ext.benchmarks.bfcl.data.shapes import Function
from lm_eval_ext.benchmarks.bfcl.decoding.calls import Call
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.prompts.functions import as_tools, with_notes
from lm_eval_ext.benchmarks.bfcl.prompts.system import USUAL, Style, system_prompt, under_system
from lm_eval_ext.benchmarks.bfcl.prompts.tool_template import call_id, calls_message, saved_form
from lm_eval_ext.benchmarks.bfcl.prompts.wording import Wording

MAX_NEW_TOKENS = 4096


@dataclass(frozen=True)
class Channel:
    """How this run's model is spoken to."""

    wording: Wording
    dialect: Dialect
    # Functions are passed as tools, and there is no system prompt.
    native: bool = False
    api: bool = False
    # Earlier calls go back as `tool_calls`, and not as the text that the model wrote.
    lists_calls: bool = False

    def result(self, reply: Reply) -> Any:
        """The reply as upstream's result files hold it."""
        if reply.tool_calls:
            return [{call.name: call.arguments} for call in reply.tool_calls]
        return saved_form(reply.text, self.dialect.reply_format) if self.native and not self.api else reply.text


class Chat:
    def __init__(
        self,
        channel: Channel,
        opening: Sequence[Message],
        functions: Sequence[Function],
        language: Language = "python",
        style: Style = USUAL,
    ) -> None:
        self.channel = channel
        noted = with_notes(functions, language, channel.wording)
        self.tools = self._tools(noted) if channel.native else []
        opening = _sendable(opening)  # It may quote a memory that the model wrote.
        self.messages = list(opening)
        if not channel.native:
            self.messages = under_system(system_prompt(noted, channel.wording, style), opening)
        self.calls = 0

    def prompt(self, constraint: Mapping[str, Any] | None = None) -> Prompt:
        return Prompt(list(self.messages), MAX_NEW_TOKENS, tools=self.tools, constraint=constraint)

    def offer(self, functions: Sequence[Function]) -> None:
        """Functions that were withheld until now. Only an API's tools grow; other models read them in a message."""
        text = self.channel.wording["more_functions"]
        if self.channel.native and self.channel.api:
            self.tools = [*self.tools, *self._tools(functions)]
        else:
            text = f"{list(functions)}\n{text}"
        self.messages.append({"role": "user", "content": text})

    def add(self, reply: Reply, calls: Sequence[Call], results: Sequence[str]) -> None:
        """One step: what the model said, and what its calls gave."""
        channel = self.channel
        ids = [call.id for call in reply.tool_calls] or [call_id(self.calls + n) for n in range(len(calls))]
        self.calls += len(calls)
        said: dict[str, Any] = {"role": "assistant", "content": reply.text}
        if calls and channel.lists_calls:
            said = calls_message(calls, ids, reply.text if reply.tool_calls else "")
        if reply.thinking and not channel.api:
            said["reasoning_content"] = reply.thinking
        answers = [
            {"role": "tool", "name": str(call.name), "tool_call_id": key, "content": result}
            if channel.native
            else {"role": "tool", "name": str(call), "content": result}
            for call, key, result in zip(calls, ids, results, strict=False)
        ]
        # An API takes tool messages only in answer to its own `tool_calls`.
        if answers and channel.api and not channel.native:
            answers = [{"role": "user", "content": repr(answers)}]
        self.messages += _sendable([said, *answers])

    def _tools(self, functions: Sequence[Function]) -> list[Mapping[str, Any]]:
        return as_tools(functions, self.channel.dialect.spelling, self.channel.wording)


def _sendable(value: Any) -> Any:
    """As JSON of whole characters. A call can hold a set or half a surrogate pair, which would stop the whole run."""
    if isinstance(value, Mapping):
        return {_sendable(str(key)): _sendable(inner) for key, inner in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return [_sendable(inner) for inner in value]
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
