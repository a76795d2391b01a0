"""Checks the dialogues of the multi-turn, memory and web search tasks."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from lm_eval_ext.api import Difference, Step
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure, why_no_call
from lm_eval_ext.benchmarks.bfcl.checking.state import state_difference
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, answer_calls
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.explanation import clipped, reply_text, shown_step
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox

_IGNORED = str.maketrans("", "", ",./-_*^()")


def check_multi_turn(
    item: Dialogue, result: Any, dialect: Dialect, new_toolbox: Callable[[], Toolbox]
) -> tuple[Failure | None, list[list[Step]]]:
    """Replays the model's calls and the expected ones on separate simulators, and compares them after each turn.

    Returns the first failure, and the steps of each turn with what their calls gave.
    """
    if not isinstance(result, list):
        return Failure("multi_turn:inference_error", "The result is not a list of turns.", 0), [
            [shown_step(result, ())]
        ]
    model, gold = new_toolbox(), new_toolbox()
    seen: Counter[str] = Counter()
    failure, transcript = None, []
    for turn, (replies, expected) in enumerate(zip(result, item.expected, strict=False)):
        steps = []
        for reply in listed(replies):
            calls = dialect.executable_calls(reply)
            results = list(map(model.run, calls))
            seen.update(results)
            steps.append(shown_step(reply, calls, results))
        transcript.append(steps)
        if expected and not failure:
            failure = _check_turn(item, turn, steps, model, gold, seen)
    if len(result) != len(item.expected):
        reason = f"The conversation ended after {len(result)} of {len(item.expected)} turns."
        first = failure or Failure("", "", max(len(result) - 1, 0))
        failure = first._replace(kind="multi_turn:force_terminated", reason=reason)
    return failure, transcript


def _check_turn(
    item: Dialogue, turn: int, steps: Sequence[Step], model: Toolbox, gold: Toolbox, seen: Counter[str]
) -> Failure | None:
    """Runs the turn's expected calls on `gold`. `seen` counts the results of all the model's calls so far."""
    expected, made = item.expected[turn], [call for step in steps for call in step.calls]
    if not made:
        reason = f"{why_no_call(steps[-1].text if steps else '', item.functions)} This turn needs one."
        difference = Difference("calls", ", ".join(expected), "none")
        return Failure("multi_turn:empty_turn_model_response", reason, turn, difference)
    wanted = list(map(gold.run, answer_calls(expected)))
    if state := state_difference(gold.instances, model.instances):
        reason = f"{state.where} is {state.actual[:300]}, and should be {state.expected[:300]}."
        return Failure("multi_turn:instance_state_mismatch", reason, turn, state)
    for lacking in Counter(wanted) - seen:
        call = expected[wanted.index(lacking)]
        opener = f"{call.partition('(')[0].strip()}("
        pairs = (pair for step in steps for pair in zip(step.calls, step.results, strict=True))
        got = next((f"{result} from {other}" for other, result in pairs if other.startswith(opener)), "no such call")
        reason = f"No call so far gave the result of {call}: {lacking[:300]}"
        return Failure("multi_turn:execution_response_mismatch", reason, turn, Difference(call, clipped(lacking), got))
    return None


def check_final_answer(item: Dialogue, result: Any, dialect: Dialect, exact: bool) -> Failure | None:
    """Checks that the last reply without a call contains one of the accepted answers."""
    if not isinstance(result, list) or len(result) != 1:
        return Failure("agentic:inference_error", "The result is not a list of one turn.", 0)
    last = next((step for step in reversed(listed(result[0])) if not dialect.executable_calls(step)), None)
    if not last:
        return Failure("agentic:no_last_message", "It never answered in words.", 0)
    words, holds = str(last[0] if isinstance(last, list) else last), _holds_exactly if exact else _holds
    if any(holds(words, accepted) for accepted in item.expected):
        return None
    difference = Difference("answer", " or ".join(item.expected), clipped(reply_text(last)))
    return Failure("agentic:answer_not_found", "Its last message holds none of the accepted answers.", 0, difference)


def listed(saved: Any) -> list[Any]:
    """Returns the turns of a saved result, or the replies of a turn. A file may hold anything in their place."""
    return saved if isinstance(saved, list) else []


def _holds(words: str, answer: str) -> bool:
    return bool(re.search(rf"\b{re.escape(_normalized(answer))}\b", _normalized(words)))


def _holds_exactly(words: str, answer: str) -> bool:
    """Ignores only letter case, which a sentence may change. A number is no part of a longer or a negative one."""
    answer = answer.strip()
    before = r"(?<!\w)" + r"(?<!\d[.,])(?<!(?<!\w)[-.])" * answer[0].isdigit()
    after = r"(?!\w)" + r"(?![.,]\d)" * answer[-1].isdigit()
    return bool(re.search(before + re.escape(answer) + after, words, re.IGNORECASE))


def _normalized(text: str) -> str:
    return text.translate(_IGNORED).lower().replace("'", '"')
