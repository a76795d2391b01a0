"""The dialogue loop that multi-turn, memory and web search share, and the multi-turn task.

A turn begins with the user's message. In each of its steps the model replies, and the reply's calls are run.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lm_eval_ext.api import Answer, Conversation, RunContext, Verdict, ask
from lm_eval_ext.benchmarks.bfcl.checking.abstention import attempts_call
from lm_eval_ext.benchmarks.bfcl.checking.dialogues import check_final_answer, check_multi_turn
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, read_multi_turn
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.prompts.chat import CallProtocol, ChatHistory
from lm_eval_ext.benchmarks.bfcl.prompts.system import prepend_system
from lm_eval_ext.benchmarks.bfcl.tasks.base import BfclTask, make_verdict, missing_failure
from lm_eval_ext.benchmarks.bfcl.tools.simulators import simulator
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox
from lm_eval_ext.errors import InputError
from lm_eval_ext.tool_calls.calls import Call

# By the official rule, a conversation ends once the model has made calls in this many steps of one turn.
MAX_STEPS = 21

# Runs the calls of one step, and returns their results as the model reads them.
CallExecutor = Callable[[Toolbox, Sequence[Call]], Conversation[list[str]]]


def _execute_now(toolbox: Toolbox, calls: Sequence[Call]) -> Conversation[list[str]]:
    yield from ()
    return [toolbox.run(call) for call in calls]


class DialogueTask(BfclTask[Dialogue]):
    """A task whose answers hold, under `result`, a list of turns, each of which is a list of replies."""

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
        turns: list[list[Any]] = []
        for number, messages in enumerate(item.turns):
            if number in item.withheld:
                chat.offer(item.withheld[number])
            elif number:
                chat.messages += messages
            turns.append([])
            for _ in range(MAX_STEPS):
                reply = yield from ask(chat.prompt())
                if reply.too_long:
                    return {"result": turns, "missing": "too_long"}
                turns[-1].append(protocol.saved_result(reply))
                calls = protocol.dialect.executable_calls(turns[-1][-1])
                chat.add(reply, calls, (yield from execute(toolbox, calls)))
                if not calls:
                    break
            else:
                return {"result": turns, "step_limit": True}
        return {"result": turns}

    def replies(self, answer: Answer) -> list[Any]:
        turns = answer["result"] if isinstance(answer["result"], list) else []
        return [step for turn in turns if isinstance(turn, list) for step in turn]

    def failure(self, item: Dialogue, answer: Answer, dialect: Dialect) -> Failure | None:
        """Returns why the answer is wrong, or None. By default the last reply must hold an accepted answer."""
        return missing_failure(answer, 0) or check_final_answer(item, answer["result"], dialect)

    def verdicts(self, item: Dialogue, answer: Answer, dialect: Dialect) -> Iterator[Verdict]:
        tried = (step for step in self.replies(answer) if attempts_call(step, item.functions))
        yield make_verdict(
            item.id,
            self.failure(item, answer, dialect),
            answer["result"],
            parsed=all(map(dialect.executable_calls, tried)),
            question="\n\n".join(message["content"] for turn in item.turns for message in turn),
            gold=json.dumps(item.expected, ensure_ascii=False),
        )


class MultiTurnTask(DialogueTask):
    """The model operates simulators, which must end each turn in the same state as under the expected calls."""

    def load(self) -> Sequence[Dialogue]:
        return read_multi_turn(self.corpus, self.dataset)

    def check(self, items: Sequence[Dialogue]) -> None:
        super().check(items)
        for item in self.items if not self.provenance.official_data else self.items[:1]:
            self.simulators(item)

    def converse(self, item: Dialogue, context: RunContext) -> Conversation[Answer]:
        return self.run_dialogue(item, context.prepared, self.simulators(item))

    def failure(self, item: Dialogue, answer: Answer, dialect: Dialect) -> Failure | None:
        result = answer["result"]
        failure = check_multi_turn(item, result, dialect, lambda: Toolbox(self.simulators(item)))
        last = len(result) - 1 if isinstance(result, list) else 0
        return missing_failure(answer, failure.turn if failure else last) or failure

    def simulators(self, item: Dialogue) -> dict[str, Any]:
        """Returns new simulators in the item's starting state, by class name."""
        wheel, long_context = self.corpus.wheel, self.dataset.long_context
        try:
            return {name: simulator(wheel, name, state, long_context) for name, state in item.states.items()}
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise InputError(f"{item.id}: a simulator cannot load its 'initial_config' ({error!r}).") from None
