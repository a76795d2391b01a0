"""The dialogue loop that multi-turn, memory and web search share, and the multi-turn task.

A turn begins with the user's message. In each of its steps the model replies, and the reply's calls are run.
"""

import datetime
import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat, zip_longest
from typing import Any

from lm_eval_ext.api import Answer, Conversation, RunContext, Settings, Step, Turn, Verdict, ask
from lm_eval_ext.api.task import DEFAULT_DATE
from lm_eval_ext.benchmarks.bfcl.checking.abstention import attempts_call
from lm_eval_ext.benchmarks.bfcl.checking.dialogues import check_final_answer, check_multi_turn, listed
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, read_multi_turn
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.explanation import clipped, shown_step, user_text
from lm_eval_ext.benchmarks.bfcl.prompts.chat import CallProtocol, ChatHistory
from lm_eval_ext.benchmarks.bfcl.prompts.system import prepend_system
from lm_eval_ext.benchmarks.bfcl.tasks.base import (
    BfclTask,
    make_verdict,
    malformed_failure,
    missing_cause,
    missing_failure,
)
from lm_eval_ext.benchmarks.bfcl.tools.simulators import simulator
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox
from lm_eval_ext.errors import InputError
from lm_eval_ext.tool_calls.calls import Call

# By the official rule, a conversation ends once the model has made calls in this many steps of one turn.
MAX_STEPS = 21
# In a turn with a malformed call, that call is the likely cause of these failures.
_FOR_WANT_OF_A_CALL = (
    "multi_turn:empty_turn_model_response",
    "multi_turn:instance_state_mismatch",
    "multi_turn:execution_response_mismatch",
    "agentic:no_last_message",
    "agentic:answer_not_found",
)

# Runs the calls of one step, and returns their results as the model reads them.
CallExecutor = Callable[[Toolbox, Sequence[Call]], Conversation[list[str]]]


def _execute_now(toolbox: Toolbox, calls: Sequence[Call]) -> Conversation[list[str]]:
    yield from ()
    return [toolbox.run(call) for call in calls]


class DialogueTask(BfclTask[Dialogue]):
    """A task whose answers hold, under `result`, a list of turns, each of which is a list of replies.

    Where scoring cannot run the calls again, `tool_results` has the same shape and holds what each reply's calls gave.
    """

    keeps_tool_results = True

    def run_dialogue(
        self,
        item: Dialogue,
        protocol: CallProtocol,
        instances: dict[str, Any],
        system: Sequence[str] = (),
        execute: CallExecutor = _execute_now,
    ) -> Conversation[Answer]:
        """Holds one dialogue, in which the model can call the public methods of `instances`."""
        toolbox = Toolbox(instances, self.wording["call_failed"])
        opening = prepend_system("\n\n".join(system), item.turns[0]) if system else item.turns[0]
        chat = ChatHistory(protocol, opening, item.functions)
        keys = [*protocol.saved_keys, *["tool_results"] * self.keeps_tool_results]
        answer: dict[str, Any] = {key: [] for key in keys}
        for number, messages in enumerate(item.turns):
            if number in item.withheld:
                chat.offer(item.withheld[number])
            elif number:
                chat.messages += messages
            for key in keys:
                answer[key].append([])
            for _ in range(MAX_STEPS):
                reply = yield from ask(chat.prompt())
                if reply.too_long or reply.refusal:
                    return answer | {"missing": missing_cause(reply)}
                calls = protocol.calls(reply)
                results = yield from execute(toolbox, calls)
                step = protocol.saved_reply(reply) | {"tool_results": list(map(clipped, results))}
                for key in keys:
                    answer[key][-1].append(step[key])
                if protocol.is_malformed(reply, chat.tools):
                    answer.setdefault("malformed", []).append(number)
                chat.add(reply, calls, results)
                if not calls:
                    break
            else:
                return answer | {"step_limit": True}
        return answer

    def replies(self, answer: Answer) -> list[Any]:
        return [reply for turn in listed(answer["result"]) for reply in listed(turn)]

    def check_answer(self, item: Dialogue, answer: Answer, dialect: Dialect) -> tuple[Failure | None, list[list[Step]]]:
        """Returns why the answer is wrong, and each turn's steps. By default its last words must hold the answer."""
        replies = self.replies(answer) if isinstance(answer["result"], list) else [answer["result"]]
        given = [results for turn in answer.get("tool_results", ()) for results in turn]
        steps = [
            shown_step(reply, dialect.executable_calls(reply), results)
            for reply, results in zip(replies, chain(given, repeat(())), strict=False)
        ]
        exact = self.exact_strings and not dialect.as_upstream
        return missing_failure(answer, 0) or check_final_answer(item, answer["result"], dialect, exact), [steps]

    def verdicts(self, item: Dialogue, answer: Answer, dialect: Dialect) -> Iterator[Verdict]:
        failure, transcript = self.check_answer(item, answer, dialect)
        malformed = answer.get("malformed", ())
        if failure and failure.turn in malformed and failure.kind in _FOR_WANT_OF_A_CALL and not dialect.as_upstream:
            failure = malformed_failure(failure.turn)._replace(difference=failure.difference)
        without_calls = (step.text for steps in transcript for step in steps if not step.calls)
        yield make_verdict(
            item.id,
            failure,
            answer["result"],
            [self._turn(item, *numbered) for numbered in zip_longest(range(len(item.turns)), transcript)],
            [*item.functions, *chain.from_iterable(item.withheld.values())],
            parsed=not malformed and not any(attempts_call(text, item.functions) for text in without_calls),
            question="\n\n".join(message["content"] for turn in item.turns for message in turn),
            gold=json.dumps(item.expected, ensure_ascii=False),
        )

    def _turn(self, item: Dialogue, number: int, steps: list[Step] | None) -> Turn:
        added = ", ".join(function["name"] for function in item.withheld.get(number, ()))
        user = user_text(item.turns[number]) or f"[functions offered from here on] {added}"
        return Turn(user, item.expected[number] if self.dataset.kind == "multi_turn" else [], steps or [])


class MultiTurnTask(DialogueTask):
    """The model operates simulators, which must end each turn in the same state as under the expected calls."""

    keeps_tool_results = False
    compares_strings = False

    def load(self) -> Sequence[Dialogue]:
        return read_multi_turn(self.corpus, self.dataset)

    def check(self, items: Sequence[Dialogue]) -> None:
        super().check(items)
        for item in items if not self.provenance.official_data else items[:1]:
            self.simulators(item)

    def settings(self, context: RunContext | None) -> Settings:
        return {**super().settings(context), **(_other_date(context) if context else {})}

    def converse(self, item: Dialogue, context: RunContext) -> Conversation[Answer]:
        answer = yield from self.run_dialogue(item, context.prepared, self.simulators(item, context.date))
        return answer | _other_date(context)

    def check_answer(self, item: Dialogue, answer: Answer, dialect: Dialect) -> tuple[Failure | None, list[list[Step]]]:
        result, date = answer["result"], datetime.date.fromisoformat(answer.get("date", str(DEFAULT_DATE)))
        failure, transcript = check_multi_turn(
            item, result, dialect, lambda: Toolbox(self.simulators(item, date), "Error: ")
        )
        return missing_failure(answer, failure.turn if failure else len(result) - 1) or failure, transcript

    def simulators(self, item: Dialogue, date: datetime.date = DEFAULT_DATE) -> dict[str, Any]:
        """Returns new simulators in the item's starting state, by class name."""
        wheel, long_context = self.corpus.wheel, self.dataset.long_context
        try:
            return {name: simulator(wheel, name, state, long_context, date) for name, state in item.states.items()}
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise InputError(f"{item.id}: a simulator cannot load its 'initial_config' ({error!r}).") from None


def _other_date(context: RunContext) -> dict[str, str]:
    """Returns the day that the simulators were given, for an answer or a signature, unless it is the default one."""
    return {} if context.date == DEFAULT_DATE else {"date": str(context.date)}
