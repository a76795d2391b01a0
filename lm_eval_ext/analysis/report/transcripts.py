"""Reads the requests in the pack's sample logs, and finds those that belong to one verdict."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from lm_eval_ext.analysis.report.calls import describe_call
from lm_eval_ext.analysis.report.item_result import as_text
from lm_eval_ext.api import Verdict

# Each round of a dialogue shows its history, which without a limit would grow with the square of the rounds.
MAX_HISTORY = 40


class LoggedRequest(msgspec.Struct, frozen=True):
    """One request to the model and its reply. The log leaves out a request whose messages the next one repeats."""

    messages: list[dict[str, Any]] = []
    reply: str = ""
    thinking: str = ""
    tool_calls: list[Any] = []
    likelihoods: list[Any] = []
    cut_off: bool = False

    def transcript(self) -> list[dict[str, str]]:
        """Returns each message, any thinking and the reply, as a mapping from a role to a text."""
        messages = [
            {as_text(message.get("role")): _with_calls(message.get("content"), message.get("tool_calls"))}
            for message in self.messages
        ]
        thinking = [{"thinking": self.thinking}] if self.thinking else []
        return [*messages, *thinking, {"reply": _with_calls(self.reply or self.likelihoods, self.tool_calls)}]

    def user_messages(self) -> list[str]:
        return [as_text(message.get("content")) for message in self.messages if message.get("role") == "user"]


def _with_calls(content: Any, calls: Any) -> str:
    lines = [as_text(content)] if content else []
    return "\n".join(lines + [describe_call(call) for call in (calls if isinstance(calls, list) else ())])


class LoggedItem(msgspec.Struct, dict=True):
    """A line of the pack's sample logs."""

    item: str
    verdicts: list[Verdict]
    transcript: list[LoggedRequest] = []
    # This has an entry for every prompt that was sent.
    resps: list[Any] = []

    def requests_of(self, position: int) -> Sequence[LoggedRequest]:
        """Returns the requests behind the verdict at `position`, or all of the item's if the log does not tell."""
        explanation, requests = self.verdicts[position].explanation, self.transcript
        index = explanation.prompt_index if explanation else None
        if index is None and len(self.resps) == len(self.verdicts):
            index = position
        if index is None or len(self.verdicts) == 1:
            return requests
        if len(requests) == len(self.resps):
            return requests[index : index + 1]
        if len(requests) == 1 and len(self._answer_positions) == len(self.resps) - 1 > index:
            # Each prompt was the history up to one of the assistant's messages, and the log kept only the last.
            history = _shortened(requests[0].messages, self._answer_positions[index])
            return [LoggedRequest(history, self.verdicts[position].reply or "")]
        return requests

    @cached_property
    def _answer_positions(self) -> list[int]:
        return [n for n, message in enumerate(self.transcript[0].messages) if message.get("role") == "assistant"]


def _shortened(messages: list[dict[str, Any]], end: int) -> list[dict[str, Any]]:
    """Returns the messages before `end`. Beyond `MAX_HISTORY`, a note stands for the earliest."""
    start = max(end - MAX_HISTORY, 0)
    note = {"role": "note", "content": f"{start:,} earlier messages are left out. Earlier rounds show them."}
    return [note] * bool(start) + messages[start:end]
