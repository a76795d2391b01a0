"""The m&ms tasks."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lm_eval_ext.api import Answer, BenchmarkTask, Conversation, Provenance, RunContext, Scores, stratified_shuffle
from lm_eval_ext.benchmarks.mnms import official
from lm_eval_ext.benchmarks.mnms.data import Request, read_requests, split_file
from lm_eval_ext.benchmarks.mnms.dialogue import Planner
from lm_eval_ext.benchmarks.mnms.execution import sandbox
from lm_eval_ext.benchmarks.mnms.execution.executor import Outcome, Workspace
from lm_eval_ext.benchmarks.mnms.execution.media import Media, gold_files, media_folder, named_files
from lm_eval_ext.benchmarks.mnms.execution.real import RealTools, real_tools
from lm_eval_ext.benchmarks.mnms.execution.simulated import SimulatedTools
from lm_eval_ext.benchmarks.mnms.execution.toolbox import Toolbox
from lm_eval_ext.benchmarks.mnms.grammar import plan_grammar
from lm_eval_ext.benchmarks.mnms.options import NOT_STORED, Options
from lm_eval_ext.benchmarks.mnms.plans import Mode
from lm_eval_ext.benchmarks.mnms.predictions import read_predictions
from lm_eval_ext.benchmarks.mnms.prompts import run_on_marks
from lm_eval_ext.benchmarks.mnms.scoring.verdicts import REAL, SIMULATED, score_plans
from lm_eval_ext.benchmarks.mnms.wording import OFFICIAL_DIGEST, read_wording
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.source import Source

MODES: dict[str, Mode] = {"mnms_json": "json", "mnms_code": "code", "mnms_step": "step", "mnms_json_structured": "json"}
# The budget in upstream's README. With its default of 0, a step-by-step plan could never have a second step.
STEP_REPLIES = 10


class PlanningExam(BenchmarkTask[Request]):
    def __init__(self, task: str, source: Source, options: Options) -> None:
        if task not in MODES:
            raise InputError(f"{task} is a group. Its tasks are opened one by one.")
        self.task, self.source, self.options, self.mode = task, source, options, MODES[task]
        file = split_file(source, options.split)
        self.items = stratified_shuffle(read_requests(file))
        wording = read_wording(source)
        self.provenance = Provenance(
            data=digest([[item.id, item.text, item.plan, item.alternatives] for item in self.items]),
            wording=wording.digest,
            official_data=official.is_official(file),
            official_wording=wording.digest == OFFICIAL_DIGEST,
        )
        budget = STEP_REPLIES * (self.mode == "step") if options.max_reply is None else options.max_reply
        constraint = {"grammar": plan_grammar()} if task.endswith("_structured") else None
        self.planner = Planner(wording, self.mode, options.verify, budget, constraint)
        self.media = media_folder(source, options.media_dir)

    @cached_property
    def real(self) -> RealTools | None:
        return real_tools(self.options)

    def settings(self) -> Mapping[str, Any]:
        settings = {
            name: getattr(self.options, name) for name in ("split", "verify", "execute", "alternatives", "tools")
        }
        settings["max_reply"] = self.planner.max_reply
        if models := self.options.tool_models.items():
            settings["tool_models"] = {
                tool: f"{NOT_STORED}/{Path(id).name}" if Path(id).is_absolute() else id for tool, id in models
            }
        if self.options.endpoints:
            settings["endpoints"] = dict.fromkeys(self.options.endpoints, NOT_STORED)
        return settings

    def check(self) -> None:
        if self.mode == "code":
            sandbox.start()
        if self.real is None:
            return
        if self.source.kind == "official" and not self.options.media_dir:
            official.download_media(self.source.root)
        needed = sorted({name for item in self.items for name in gold_files(item)})
        if needed and not (self.media and any((self.media / name).is_file() for name in needed)):
            raise InputError(f"Real tools need the media files, such as {needed[0]}. Name their folder in media_dir.")

    def begin(self, items: Sequence[Request], setup: RunContext) -> None:
        if blank := [item.id for item in items if not item.text.strip()]:
            raise InputError(f"The row with id {blank[0]} has an empty 'user_request', so no model can be asked it.")
        if self.planner.constraint and not setup.supports_grammar:
            raise Unavailable(f"{self.task} needs a model class that constrains its replies, such as gaudi_hf.")

    def converse(self, item: Request, setup: RunContext) -> Conversation[Answer]:
        workspace = self._workspace(self.real or SimulatedTools(), item, True) if self.options.execute else None
        # Upstream sends no stop strings, and a chat model may repeat the request before it answers.
        is_chat = setup.chat_api or setup.render is not None or self.planner.constraint
        stop = [] if is_chat else run_on_marks(self.planner.wording, self.mode)
        return self.planner.plan(item.text, workspace, stop)

    def score(self, items: Sequence[Request], answers: Sequence[Answer]) -> Scores:
        toolboxes: dict[str, Toolbox | None] = {SIMULATED: SimulatedTools(), REAL: self.real}
        if self.real:
            self.check()
        executors = {name: partial(self._execute, tools) for name, tools in toolboxes.items() if tools}
        return score_plans(items, answers, self.mode == "code", self.options.alternatives, executors)

    def read_answers(self, path: Path) -> Mapping[str, Answer]:
        return read_predictions(path, self.task, self.mode)

    def _workspace(self, tools: Toolbox, item: Request, stand_in: bool = False) -> Workspace:
        return Workspace(tools, Media(self.media, named_files(item)), stand_in)

    def _execute(self, tools: Toolbox, item: Request, plan: Any) -> Outcome:
        return self._workspace(tools, item).run(plan, "code" if self.mode == "code" else "json")
