"""The m&ms tasks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lm_eval_ext.api import (
    Answer,
    BenchmarkTask,
    Conversation,
    Provenance,
    RunContext,
    SavedAnswers,
    Scores,
    Settings,
    TaskSpec,
    stratified_shuffle,
)
from lm_eval_ext.benchmarks.mnms import official
from lm_eval_ext.benchmarks.mnms.data import PlanningRequest, read_split, split_file
from lm_eval_ext.benchmarks.mnms.dialogue import Planner
from lm_eval_ext.benchmarks.mnms.execution import sandbox
from lm_eval_ext.benchmarks.mnms.execution.backend import ToolBackend
from lm_eval_ext.benchmarks.mnms.execution.executor import ExecutionResult, PlanExecutor
from lm_eval_ext.benchmarks.mnms.execution.media import Media, gold_files, media_folder, named_files
from lm_eval_ext.benchmarks.mnms.execution.real import RealTools, load_real_tools
from lm_eval_ext.benchmarks.mnms.execution.simulated import SimulatedTools
from lm_eval_ext.benchmarks.mnms.grammar import plan_grammar
from lm_eval_ext.benchmarks.mnms.options import NOT_STORED, MnmsDataset, MnmsOptions
from lm_eval_ext.benchmarks.mnms.predictions import read_predictions
from lm_eval_ext.benchmarks.mnms.prompts import stop_strings
from lm_eval_ext.benchmarks.mnms.scoring.verdicts import REAL, SIMULATED, score_plans
from lm_eval_ext.benchmarks.mnms.wording import OFFICIAL_DIGEST, read_wording
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.digests import digest


class PlanningTask(BenchmarkTask[PlanningRequest]):
    """Asks for a plan for each request, and scores it against the gold plan and by running it."""

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.dataset: MnmsDataset = spec.dataset
        self.options: MnmsOptions = spec.options
        source, options = spec.source, self.options
        file = split_file(source, options.split)
        self.split = read_split(file)
        self.items = stratified_shuffle(self.split.requests)
        # An alternative that cannot be read moves the score only if alternatives count.
        self.skipped = self.split.skipped + (self.split.skipped_alternatives if options.alternatives else [])
        wording = read_wording(source)
        self.provenance = Provenance(
            data=digest([[item.id, item.text, item.plan, item.alternatives] for item in self.items]),
            wording=wording.digest,
            official_data=official.is_official(file),
            official_wording=wording.digest == OFFICIAL_DIGEST,
        )
        constraint = {"grammar": plan_grammar()} if self.dataset.grammar else None
        self.planner = Planner(wording, self.dataset.plan_format, options.verify, options.max_reply, constraint)
        self.media = media_folder(source, options.media_dir)

    @cached_property
    def real_tools(self) -> RealTools | None:
        return load_real_tools(self.options)

    def settings(self, context: RunContext | None) -> Settings:
        settings = {
            name: getattr(self.options, name)
            for name in ("split", "verify", "execute", "alternatives", "tools", "max_reply")
        }
        if models := self.options.tool_models.items():
            settings["tool_models"] = {
                tool: f"{NOT_STORED}/{Path(id).name}" if Path(id).is_absolute() else id for tool, id in models
            }
        if self.options.endpoints:
            settings["endpoints"] = dict.fromkeys(self.options.endpoints, NOT_STORED)
        return settings

    def check(self, items: Sequence[PlanningRequest]) -> None:
        if self.dataset.plan_format == "code":
            sandbox.start()
        if self.real_tools is None:
            return
        self._download_media([named_files(item) for item in items])
        needed = sorted({name for item in items for name in gold_files(item)})
        if needed and not (self.media and any((self.media / name).is_file() for name in needed)):
            raise InputError(f"Real tools need the media files, such as {needed[0]}. Name their folder in media_dir.")

    def check_model(self, items: Sequence[PlanningRequest], context: RunContext) -> None:
        if blank := [item.id for item in items if not item.text.strip()]:
            raise InputError(f"The row with id {blank[0]} has an empty 'user_request', so no model can be asked it.")
        if self.planner.constraint and not context.supports_grammar:
            raise Unavailable(f"{self.spec.name} needs a model class that constrains its replies, such as gaudi_hf.")

    def converse(self, item: PlanningRequest, context: RunContext) -> Conversation[Answer]:
        executor = (
            self._executor(self.real_tools or SimulatedTools(), item, simulate_outages=True)
            if self.options.execute
            else None
        )
        # Upstream sends no stop strings, and a chat model may repeat the request before it answers.
        is_chat = context.chat_api or context.render is not None or self.planner.constraint
        stop = [] if is_chat else stop_strings(self.planner.wording, self.dataset.plan_format)
        return self.planner.plan(item.text, executor, stop)

    def score(self, items: Sequence[PlanningRequest], answers: Sequence[Answer], settings: Settings) -> Scores:
        backends: dict[str, ToolBackend | None] = {SIMULATED: SimulatedTools(), REAL: self.real_tools}
        if self.real_tools:
            self.check(items)
            self._download_media([answer["prediction"] for answer in answers])
        executors = {name: partial(self._execute, tools) for name, tools in backends.items() if tools}
        scores = score_plans(items, answers, self.dataset.plan_format == "code", self.options.alternatives, executors)
        unread = {"skipped_alternatives": self.split.skipped_alternatives} if self.split.skipped_alternatives else {}
        return replace(scores, details={**scores.details, **unread})

    def read_answers(self, path: Path) -> SavedAnswers:
        answers = read_predictions(path, self.spec.name, self.dataset)
        return SavedAnswers({key: answer for key, answer in answers.items() if key not in self.split.skipped_ids})

    def _download_media(self, naming: object) -> None:
        """Downloads the official media files whose names occur in the given value."""
        if self.spec.source.kind == "official" and not self.options.media_dir:
            official.download_media(self.spec.source.root, named_in=str(naming))

    def _executor(self, tools: ToolBackend, item: PlanningRequest, simulate_outages: bool = False) -> PlanExecutor:
        return PlanExecutor(tools, Media(self.media, named_files(item)), simulate_outages)

    def _execute(self, tools: ToolBackend, item: PlanningRequest, plan: Any) -> ExecutionResult:
        return self._executor(tools, item).run(plan, "code" if self.dataset.plan_format == "code" else "json")
