"""Checks the dialogues of the multi-turn, memory and web search tasks."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, answer_calls
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox

_IGNORED = str.maketrans("", "", ",./-_*^()")


def check_multi_turn(
    item: Dialogue, result: Any, dialect: Dialect, new_toolbox: Callable[[], Toolbox]
) -> Failure | None:
    """Replays the model's calls and the expected ones on separate simulators, and compares them after each turn."""
    if not isinstance(result, list):
        return Failure("multi_turn:inference_error", "The result is not a list of turns.", 0)
    failure = _replay(item, result, dialect, new_toolbox(), new_toolbox())
    if len(result) != len(item.expected):
        reason = f"The conversation ended after {len(result)} of {len(item.expected)} turns."
        return Failure("multi_turn:force_terminated", reason, failure.turn if failure else max(len(result) - 1, 0))
    return failure


def _replay(item: Dialogue, result: list[Any], dialect: Dialect, model: Toolbox, answer: Toolbox) -> Failure | None:
    seen: Counter[str] = Counter()
    for turn, (steps, expected) in enumerate(zip(result, item.expected, strict=False)):
        calls = [call for step in _steps(steps) for call in dialect.executable_calls(step)]
        seen.update(map(model.run, calls))
        wanted = Counter(map(answer.run, answer_calls(expected)))
        if not expected:
            continue
        if not calls:
            return Failure("multi_turn:empty_turn_model_response", "It made no call, and one is needed.", turn)
        if differing := model.first_difference(answer):
            return Failure("multi_turn:instance_state_mismatch", f"{differing} is not what it should be.", turn)
        if lacking := wanted - seen:
            reason = f"No call so far gave this result: {next(iter(lacking))[:300]}"
            return Failure("multi_turn:execution_response_mismatch", reason, turn)
    return None


def check_final_answer(item: Dialogue, result: Any, dialect: Dialect) -> Failure | None:
    """Checks that the last reply without a call contains one of the accepted answers."""
    if not isinstance(result, list) or len(result) != 1:
        return Failure("agentic:inference_error", "The result is not a list of one turn.", 0)
    last = next((step for step in reversed(_steps(result[0])) if not dialect.executable_calls(step)), None)
    if not last:
        return Failure("agentic:no_last_message", "It never answered in words.", 0)
    words = _normalized(str(last[0] if isinstance(last, list) else last))
    if any(re.search(rf"\b{re.escape(_normalized(accepted))}\b", words) for accepted in item.expected):
        return None
    return Failure("agentic:answer_not_found", "Its last message holds none of the accepted answers.", 0)


def _steps(turn: Any) -> list[Any]:
    return turn if isinstance(turn, list) else []


def _normalized(text: str) -> str:
    return text.translate(_IGNORED).lower().replace("'", '"')
