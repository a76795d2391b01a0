"""Runs the selected tasks on one model: it holds their conversations, and then has each task scored."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from lm_eval_ext.api import Answer
from lm_eval_ext.errors import Unavailable
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.runner import rescue
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.journal import RunJournal
from lm_eval_ext.runner.progress import ItemProgress
from lm_eval_ext.runner.selected_task import SelectedTask, leave_out
from lm_eval_ext.runner.task_run import TaskRun


class Runner:
    def __init__(
        self, lm: Any, tasks: Sequence[SelectedTask], arguments: Mapping[str, Any], journal: RunJournal, seed: Any
    ) -> None:
        """Refuses a model that cannot take a task, and opens the journals.

        `arguments` are those of lm-eval's `evaluate`, and the JSON value `seed` decides all sampled replies.
        """
        self.client, self.journal = ModelClient(lm, arguments["apply_chat_template"]), journal
        self.task_runs, reasons = [], []
        for selected in tasks:
            try:
                self.task_runs.append(TaskRun(selected, self.client, arguments, journal, seed))
            except Unavailable as reason:
                leave_out(selected.definition.name, selected.optional, reason)
                reasons.append(reason)
        if not self.task_runs:
            raise reasons[0]
        if any("tools" in each.selected.definition.metadata.needs for each in self.task_runs):
            self.client.backend.check_tools()

    def describe_model(self) -> dict[str, Any]:
        """Returns what the results record about the model. Ask after the run, as the first request can change it."""
        return self.client.backend.describe()

    def run(self) -> list[TaskResult] | None:
        """Returns each task's result on the first rank, and None on every other."""
        distributor = self.client.distributor
        if not distributor.is_first_rank:
            distributor.serve()
            return None
        answers: dict[TaskRun, list[Answer]] = {}
        try:
            with distributor.leading():
                self._collect(answers)
            return [task_run.finish(answers[task_run], self.journal) for task_run in self.task_runs]
        except BaseException:
            unscored = [(each.selected.definition, each.result(found, scored=False)) for each, found in answers.items()]
            rescue.save_answers(unscored, self.describe_model())
            raise

    def _collect(self, answers: dict[TaskRun, list[Answer]]) -> None:
        """Adds each task's answers as soon as it has them all."""
        # Tasks run side by side, except for those that can hold only a few conversations open, which take turns.
        shared = [each for each in self.task_runs if each.task.max_open_conversations is None]
        with ItemProgress(sum(len(each.items) for each in self.task_runs), "Answering") as progress:
            for task_runs in (shared, *([each] for each in self.task_runs if each not in shared)):
                driver = self.client.driver()
                for task_run in task_runs:
                    task_run.start(driver, progress, partial(answers.__setitem__, task_run))
                driver.run()
