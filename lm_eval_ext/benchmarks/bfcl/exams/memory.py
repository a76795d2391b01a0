"""Set-up conversations fill a scenario's memory. Each question then starts from a copy of it."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

from lm_eval_ext.api import Answer, Conversation, RunContext, Scores, together
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, agentic_class, read_agentic, read_memory_setup
from lm_eval_ext.benchmarks.bfcl.exams.dialogue import DialogueExam
from lm_eval_ext.logs import log


class MemoryExam(DialogueExam):
    def load(self) -> Sequence[Dialogue]:
        questions = read_agentic(self.corpus, self.category)
        examples = {question.scenario: question for question in questions}
        self.setups = {scenario: read_memory_setup(self.corpus, item) for scenario, item in examples.items()}
        # By scenario: the filled memory, and how its set-up went.
        self.filled: dict[str, tuple[Any, dict[str, int]]] = {}
        return questions

    def all_data(self) -> Sequence[Dialogue]:
        return [*self.items, *(talk for talks in self.setups.values() for talk in talks)]

    @cached_property
    def memory_class(self) -> type:
        from lm_eval_ext.benchmarks.bfcl.tools.memory import memory_class

        return memory_class(self.corpus.wheel, agentic_class(self.category), self.corpus.source.root)

    def check(self) -> None:
        super().check()
        self.memory_class()

    def prepare(self, items: Sequence[Dialogue], setup: RunContext) -> Conversation[None]:
        scenarios = list(dict.fromkeys(item.scenario for item in items))
        self.filled = dict(zip(scenarios, (yield from together(map(self._fill, scenarios))), strict=True))

    def _fill(self, scenario: str) -> Conversation[tuple[Any, dict[str, int]]]:
        memory, finished, calls = self.memory_class(), 0, 0
        for talk in self.setups[scenario]:
            changed = deepcopy(memory)
            answer = yield from self._talk_with(changed, talk)
            # Upstream saves no snapshot of a conversation that ended in an error.
            memory = memory if "missing" in answer else changed
            finished += answer.keys() == {"result"}
            calls += sum(len(self.dialect.executable(step)) for step in self.steps(answer))
        return memory, {"conversations": len(self.setups[scenario]), "finished": finished, "calls": calls}

    def converse(self, item: Dialogue, setup: RunContext) -> Conversation[Answer]:
        memory, report = self.filled[item.scenario]
        answer = yield from self._talk_with(deepcopy(memory), item, self.wording["final_answer"])
        return {**answer, "setup": report}

    def _talk_with(self, memory: Any, item: Dialogue, *system: str) -> Conversation[Answer]:
        template = self.wording["memory.one_text" if self.category.name.endswith("rec_sum") else "memory.two_parts"]
        setting = self.wording.texts.get(f"scenario.{item.scenario}", "")
        instruction = template.format(scenario_setting=setting, memory_content=memory._dump_core_memory_to_context())
        return self.talk(item, {"memory": memory}, [instruction, *system])

    def score(self, items: Sequence[Dialogue], answers: Sequence[Answer]) -> Scores:
        scores = super().score(items, answers)
        reports = {item.scenario: a["setup"] for item, a in zip(items, answers, strict=True) if "setup" in a}
        if not reports:
            return scores
        finished, total = (sum(report[key] for report in reports.values()) for key in ("finished", "conversations"))
        if finished < total:
            message = "%s: %d of %d set-up conversations outgrew the context or the step limit, which lowers the score."
            log.warning(message, self.name, total - finished, total)
        if idle := [scenario for scenario, report in reports.items() if not report["calls"]]:
            log.warning("%s: the model made no call during set-up, so it remembers nothing: %s.", self.name, idle)
        return replace(
            scores, metrics={"setup_finished": finished / total}, details={**scores.details, "setup": reports}
        )
