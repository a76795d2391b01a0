"""The stored form of what a model did on one log."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from lm_eval_ext.api import Answer, Reply, Review
from lm_eval_ext.benchmarks.custom_tools.calls import read_arguments, shown
from lm_eval_ext.benchmarks.custom_tools.chat_logs import ChatLog
from lm_eval_ext.errors import InputError
from lm_eval_ext.tool_calls.calls import Call, DecodeError
from lm_eval_ext.tool_calls.decoding import decode_within_limits
from lm_eval_ext.tool_calls.json_formats import decode_xlam
from lm_eval_ext.tool_calls.unparsed import is_call_left_as_text

Fault = Literal["too_long", "refused", "cut_off", "malformed_call"]


class MadeCall(msgspec.Struct, frozen=True):
    name: str
    # This is JSON text, and may be malformed.
    arguments: str


class TurnAnswer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The reply to one turn."""

    text: str = ""
    calls: list[MadeCall] = []
    # Why the reply is neither calls nor the choice to make none.
    fault: Fault | None = None

    def decoded_calls(self) -> list[Call] | None:
        """Returns None if the reply has a fault or arguments that are no JSON object."""
        try:
            return None if self.fault else [Call(call.name, read_arguments(call.arguments)) for call in self.calls]
        except ValueError:
            return None


class LogAnswer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The replies to all turns of a log, and what a judge made of their arguments."""

    turns: list[TurnAnswer]
    judge: str | None = None
    reviews: list[Review] = []


def native_answer(reply: Reply, tool_names: Iterable[str]) -> TurnAnswer:
    calls = [MadeCall(call.name, call.arguments) for call in reply.tool_calls]
    left_as_text = not calls and is_call_left_as_text(reply.text.strip() or reply.thinking, tool_names)
    fault = _why_missing(reply) or ("malformed_call" if reply.malformed_call or left_as_text else None)
    return TurnAnswer(reply.raw_text or reply.text if fault else reply.text, calls, fault)


def structured_answer(reply: Reply) -> TurnAnswer:
    if fault := _why_missing(reply):
        return TurnAnswer(reply.text, fault=fault)
    try:
        calls = decode_within_limits(decode_xlam, reply.text)
    except DecodeError:
        return TurnAnswer(reply.text, fault="cut_off" if reply.cut_off else "malformed_call")
    return TurnAnswer(calls=[MadeCall(str(call.name), shown(call.arguments)) for call in calls])


def _why_missing(reply: Reply) -> Fault | None:
    return "too_long" if reply.too_long else "refused" if reply.refusal else "cut_off" if reply.missing else None


def parse_answer(log: ChatLog, answer: Answer) -> LogAnswer:
    try:
        parsed = msgspec.convert(answer, LogAnswer)
        if len(parsed.turns) != len(log.turns):
            raise msgspec.ValidationError(f"{len(parsed.turns)} replies to {len(log.turns)} turns")
    except msgspec.ValidationError as error:
        raise InputError(f"The saved answer to item {log.id} is damaged ({error}).") from error
    return parsed
