"""Recovers an explanation for a verdict that was saved without one, as far as its texts and its answer allow."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import msgspec

from lm_eval_ext.analysis.report.calls import describe_call, parsed_json
from lm_eval_ext.analysis.report.item_result import as_text
from lm_eval_ext.analysis.report.transcripts import LoggedRequest
from lm_eval_ext.api import Explanation, Step, Turn, Verdict

# A call in any of BFCL's formats has a bracket, a tag, or a parenthesis straight after a name.
_SIGN_OF_A_CALL = re.compile(r"[\[{<]|\w\(")


def with_explanation(
    benchmark: str, verdict: Verdict, answer: Any, position: int, requests: Sequence[LoggedRequest]
) -> Verdict:
    """Returns the verdict at `position` among its item's, given the item's answer and the verdict's requests."""
    if verdict.explanation is None and benchmark == "bfcl" and isinstance(answer, dict):
        return _tool_calls(verdict, answer.get("result"))
    if verdict.explanation is None and benchmark == "reform" and isinstance(answer, list):
        return _variant(verdict, answer[position] if position < len(answer) else None, requests)
    return verdict


def _variant(verdict: Verdict, answer: Any, requests: Sequence[LoggedRequest]) -> Verdict:
    """Returns the verdict with the options and the wording of its own variant of the question."""
    options = answer.get("options") if isinstance(answer, dict) else None
    asked = requests[0].user_messages() if len(requests) == 1 else []
    return msgspec.structs.replace(
        verdict,
        question=asked[-1] if asked else verdict.question,
        explanation=Explanation(options=[as_text(option) for option in options] if isinstance(options, list) else []),
    )


def _tool_calls(verdict: Verdict, result: Any) -> Verdict:
    """Returns the verdict with turns. `result` is a reply in upstream's form, or for a dialogue a list of lists."""
    gold = parsed_json(verdict.gold)
    if isinstance(result, list) and result and all(isinstance(steps, list) for steps in result):
        gold_turns = gold if isinstance(gold, list) and all(isinstance(calls, list) for calls in gold) else []
        size = max(len(gold_turns), len(result))
        turns = [
            Turn(user or "", [as_text(call) for call in calls or ()], [_step(step) for step in steps or ()])
            for user, calls, steps in zip_longest(_user_messages(verdict, size), gold_turns, result)
        ]
        return msgspec.structs.replace(verdict, explanation=Explanation(turns))
    if verdict.reply is not None and isinstance(result, list):
        return msgspec.structs.replace(verdict, explanation=Explanation([Turn(steps=[_step(result)])]))
    reply = verdict.reply or ""
    if verdict.error == "ast_decoder:decoder_failed" and reply.strip() and not _SIGN_OF_A_CALL.search(reply):
        return msgspec.structs.replace(verdict, reason="It wrote prose, not a call.")
    return verdict


def _user_messages(verdict: Verdict, turns: int) -> list[str]:
    """Returns a message for each turn, or none if the question does not split into that many."""
    messages = (verdict.question or "").split("\n\n")
    return messages if len(messages) == turns else []


def _step(reply: Any) -> Step:
    return Step(calls=[describe_call(call) for call in reply]) if isinstance(reply, list) else Step(as_text(reply))
