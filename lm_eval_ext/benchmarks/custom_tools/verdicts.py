"""Scores the reply to one turn, and explains the score."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from lm_eval_ext.api import Difference, Explanation, Step, Turn, Verdict
from lm_eval_ext.benchmarks.custom_tools.answers import TurnAnswer
from lm_eval_ext.benchmarks.custom_tools.arguments import Mismatch
from lm_eval_ext.benchmarks.custom_tools.calls import shown_call
from lm_eval_ext.benchmarks.custom_tools.chat_logs import ChatLog, LoggedTurn
from lm_eval_ext.benchmarks.custom_tools.matching import NO_CALL, CallMatch, CallMismatch, listed
from lm_eval_ext.benchmarks.custom_tools.prompts import RESULT
from lm_eval_ext.benchmarks.custom_tools.rules import ArgumentRules
from lm_eval_ext.tool_calls.calls import Call

_FAULTS = {
    "too_long": "no reply, since the prompt did not fit the context",
    "refused": "no reply, since the server refused the request",
    "cut_off": "a reply that the token limit cut off",
    "malformed_call": "a call that could not be read",
}


def labels(turn: LoggedTurn) -> list[str]:
    """Returns the rows of the table that a turn counts in."""
    return list(dict.fromkeys(call.name for call in turn.calls)) or [NO_CALL]


def turn_verdict(
    log: ChatLog,
    index: int,
    answer: TurnAnswer,
    rules: ArgumentRules,
    accepted: Callable[[LoggedTurn, str, Mismatch], bool],
    rows: Mapping[str, str],
) -> Verdict:
    """`accepted` says whether the judge accepted an argument of a tool, and `rows` names the metric of each label."""
    turn, made = log.turns[index], answer.decoded_calls()
    fault = None if made is not None else answer.fault or "malformed_call"
    match = CallMatch(turn.calls, made or [], log.tools, rules)
    if fault:
        failure: CallMismatch | None = CallMismatch(fault, Difference("calls", listed(turn.calls), _FAULTS[fault]))
    else:
        failure = match.failure(partial(accepted, turn))

    tried = bool(answer.calls) or fault == "malformed_call" or (fault == "cut_off" and bool(answer.text.strip()))
    violation = _violation(log, made or [])
    metrics = {rows[label]: float(not failure) for label in labels(turn) if label in rows}
    if turn.calls:
        metrics["right_tool"] = float(not fault and match.right_tools)
    elif tried or not fault:  # A reply that never came says nothing about whether the model would call.
        metrics["unwanted_call"] = float(tried)
    if tried:
        metrics["valid"] = float(not fault and not violation)

    calls = [f"{call.name}({call.arguments})" for call in answer.calls] if made is None else list(map(shown_call, made))
    question = _question(log, turn)
    return Verdict(
        f"{log.id}/{index}",
        float(not failure),
        item=log.id,
        metrics=metrics,
        parsed=not fault,
        error=failure.error if failure else None,
        round=index,
        reason=_reason(log, failure, violation),
        question=question,
        reply="\n".join(filter(None, (answer.text, *calls))) or NO_CALL,
        gold=listed(turn.calls),
        explanation=Explanation(
            [Turn(question, list(map(shown_call, turn.calls)), [Step(answer.text, calls)])],
            failure.difference if failure else None,
            # A sample log repeats the tools for each turn that has them, so only failures do.
            [tool.function for tool in log.tools.values()] if failure else [],
            prompt_index=index,
        ),
    )


def _violation(log: ChatLog, calls: Sequence[Call]) -> str | None:
    found = (
        log.tools[call.name].violation(call.arguments) if call.name in log.tools else f"there is no tool {call.name}"
        for call in calls
    )
    return next(filter(None, found), None)


def _question(log: ChatLog, turn: LoggedTurn) -> str:
    """Returns the user's last message, and the results that came directly before the turn."""
    first = turn.position
    while log.messages[first - 1]["role"] == "tool":
        first -= 1
    results = map(RESULT.format_map, log.messages[first : turn.position])
    return "\n\n".join([log.messages[turn.user_position]["content"], *results])


def _reason(log: ChatLog, failure: CallMismatch | None, violation: str | None) -> str | None:
    sentences = [f"Not valid: {violation}."] if violation else []
    if failure:
        found = failure.difference
        sentences.insert(0, f"Line {log.line}, {found.where}: expected {found.expected}, got {found.actual}.")
    return " ".join(sentences) or None
