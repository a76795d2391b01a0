"""The loop of turns, steps and tool results, which multi-turn, memory and web search share."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval_ext.api import Answer, Conversation, RunContext, Verdict, ask
from lm_eval_ext.benchmarks.bfcl.checking.abstention import attempts_call
from lm_eval_ext.benchmarks.bfcl.checking.dialogues import check_final_answer, check_multi_turn
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, read_multi_turn
from lm_eval_ext.benchmarks.bfcl.decoding.calls import Call
from lm_eval_ext.benchmarks.bfcl.exams.base import BfclExam, missing_failure, verdict
from lm_eval_ext.benchmarks.bfcl.prompts.chat import Chat
from lm_eval_ext.benchmarks.bfcl.prompts.system import under_system
from lm_eval_ext.benchmarks.bfcl.tools.simulators import simulator
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox
from lm_eval_ext.errors import InputError

# So many steps with calls in one turn end the conversation.
MAX_STEPS = 21


class DialogueExam(BfclExam[Dialogue]):
    """A result is a list of turns, each a list of replies."""

    def talk(self, item: Dialogue, instances: dict[str, Any], system: Sequence[str] = ()) -> Conversation[Answer]:
        toolbox = Toolbox(instances, self.wording["call_failed"])
        opening = under_system("\n\n".join(system), item.turns[0]) if system else item.turns[0]
        chat = Chat(self.channel, opening, item.functions)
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
                turns[-1].append(self.channel.result(reply))
                calls = self.dialect.executable(turns[-1][-1])
                chat.add(reply, calls, (yield from self.execute(toolbox, calls)))
                if not calls:
                    break
            else:
                return {"result": turns, "step_limit": True}
        return {"result": turns}

    def execute(self, toolbox: Toolbox, calls: Sequence[Call]) -> Conversation[list[str]]:
        yield from ()
        return [toolbox.run(call) for call in calls]

    def steps(self, answer: Answer) -> list[Any]:
        turns = answer["result"] if isinstance(answer["result"], list) else []
        return [step for turn in turns if isinstance(turn, list) for step in turn]

    def failure(self, item: Dialogue, answer: Answer) -> Failure | None:
        return missing_failure(answer, 0) or check_final_answer(item, answer["result"], self.dialect)

    def verdicts(self, item: Dialogue, answer: Answer) -> Iterator[Verdict]:
        tried = (step for step in self.steps(answer) if attempts_call(step, item.functions))
        yield verdict(
            item.id,
            self.failure(item, answer),
            answer["result"],
            parsed=all(map(self.dialect.executable, tried)),
            question="\n\n".join(message["content"] for turn in item.turns for message in turn),
            gold=json.dumps(item.expected, ensure_ascii=False),
        )


class MultiTurnExam(DialogueExam):
    def load(self) -> Sequence[Dialogue]:
        return read_multi_turn(self.corpus, self.category)

    def check(self) -> None:
        super().check()
        for item in self.items if not self.provenance.official_data else self.items[:1]:
            self._instances(item)

    def converse(self, item: Dialogue, setup: RunContext) -> Conversation[Answer]:
        return self.talk(item, self._instances(item))

    def failure(self, item: Dialogue, answer: Answer) -> Failure | None:
        result = answer["result"]
        failure = check_multi_turn(item, result, self.dialect, lambda: Toolbox(self._instances(item)))
        last = len(result) - 1 if isinstance(result, list) else 0
        return missing_failure(answer, failure.turn if failure else last) or failure

    def _instances(self, item: Dialogue) -> dict[str, Any]:
        wheel, long_context = self.corpus.wheel, self.category.name.endswith("long_context")
        try:
            return {name: simulator(wheel, name, state, long_context) for name, state in item.states.items()}
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise InputError(f"{item.id}: a simulator cannot load its 'initial_config' ({error!r}).") from None
