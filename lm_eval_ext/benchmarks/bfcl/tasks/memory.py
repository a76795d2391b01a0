"""The memory tasks. Set-up conversations fill a scenario's memory, and each question starts from a copy of it."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lm_eval_ext.api import Answer, Conversation, RunContext, Scores, Settings, together
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, read_agentic, read_memory_setup, tool_class
from lm_eval_ext.benchmarks.bfcl.prompts.chat import CallProtocol
from lm_eval_ext.benchmarks.bfcl.tasks.dialogue import DialogueTask
from lm_eval_ext.logs import log


@dataclass(frozen=True)
class FilledMemory:
    """A scenario's memory after its set-up conversations."""

    memory: Any
    # The numbers of set-up conversations, of those that finished, and of their calls. Each answer stores them.
    report: Mapping[str, int]


class MemoryTask(DialogueTask):
    """The model stores facts during the set-up conversations, and must recall them to answer each question."""

    def load(self) -> Sequence[Dialogue]:
        return read_agentic(self.corpus, self.dataset)

    @cached_property
    def setup_conversations(self) -> dict[str, list[Dialogue]]:
        """The conversations that fill the memory, by scenario."""
        examples = {item.scenario: item for item in self.items}
        return {scenario: read_memory_setup(self.corpus, item) for scenario, item in examples.items()}

    def all_data(self) -> Sequence[Dialogue]:
        return [*self.items, *(dialogue for each in self.setup_conversations.values() for dialogue in each)]

    @cached_property
    def memory_class(self) -> type:
        from lm_eval_ext.benchmarks.bfcl.tools.memory import memory_class

        return memory_class(self.corpus.wheel, tool_class(self.dataset), self.corpus.source.root)

    def check(self, items: Sequence[Dialogue]) -> None:
        super().check(items)
        self.memory_class()

    def prepare(
        self, items: Sequence[Dialogue], context: RunContext
    ) -> Conversation[tuple[CallProtocol, dict[str, FilledMemory]]]:
        """Holds the set-up conversations that the items need. Returns the protocol and each scenario's memory."""
        protocol = self.protocol(context)
        scenarios = list(dict.fromkeys(item.scenario for item in items))
        filled = yield from together(self._fill(scenario, protocol) for scenario in scenarios)
        return protocol, dict(zip(scenarios, filled, strict=True))

    def _fill(self, scenario: str, protocol: CallProtocol) -> Conversation[FilledMemory]:
        dialogues = self.setup_conversations[scenario]
        memory, finished, calls = self.memory_class(), 0, 0
        for dialogue in dialogues:
            changed = deepcopy(memory)
            answer = yield from self._run_with_memory(dialogue, protocol, changed)
            # Upstream discards the changes of a conversation that ended in an error.
            memory = memory if "missing" in answer else changed
            finished += answer.keys().isdisjoint({"missing", "step_limit"})
            calls += sum(len(results) for turn in answer["tool_results"] for results in turn)
        return FilledMemory(memory, {"conversations": len(dialogues), "finished": finished, "calls": calls})

    def converse(self, item: Dialogue, context: RunContext) -> Conversation[Answer]:
        protocol, memories = context.prepared
        filled: FilledMemory = memories[item.scenario]
        answer = yield from self._run_with_memory(item, protocol, deepcopy(filled.memory), self.wording["final_answer"])
        return {**answer, "setup": filled.report}

    def _run_with_memory(
        self, item: Dialogue, protocol: CallProtocol, memory: Any, *system: str
    ) -> Conversation[Answer]:
        is_summary = self.dataset.tool_class == "MemoryAPI_rec_sum"
        template = self.wording["memory.one_text" if is_summary else "memory.two_parts"]
        setting = self.wording.texts.get(f"scenario.{item.scenario}", "")
        instruction = template.format(scenario_setting=setting, memory_content=memory._dump_core_memory_to_context())
        return self.run_dialogue(item, protocol, {"memory": memory}, [instruction, *system])

    def score(self, items: Sequence[Dialogue], answers: Sequence[Answer], settings: Settings) -> Scores:
        scores = super().score(items, answers, settings)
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
