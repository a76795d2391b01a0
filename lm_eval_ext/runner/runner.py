"""Runs the selected tasks on one model: it holds their conversations, and then has each task scored."""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_ext.api import Answer, drive, together
from lm_eval_ext.errors import Unavailable
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.runner import rescue
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.selected_task import SelectedTask, leave_out
from lm_eval_ext.runner.task_run import TaskRun


class Runner:
    def __init__(self, lm: Any, tasks: Sequence[SelectedTask], arguments: Mapping[str, Any]) -> None:
        """`arguments` are those of lm-eval's `evaluate`. A model that cannot take a task is refused here."""
        self.client = ModelClient(lm, arguments["apply_chat_template"])
        self.task_runs, reasons = [], []
        for selected in tasks:
            try:
                self.task_runs.append(TaskRun(selected, self.client, arguments))
            except Unavailable as reason:
                leave_out(selected.definition.name, selected.optional, reason)
                reasons.append(reason)
        if not self.task_runs:
            raise reasons[0]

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
            self._collect(answers)
        except BaseException:
            self._save(answers)
            rescue.save_replies(self.client)
            raise
        judged = any(task_run.selected.needs_judge for task_run in self.task_runs)
        if judged:
            self._save(answers)
        try:
            return [task_run.finish(answers[task_run]) for task_run in self.task_runs]
        except BaseException:
            if not judged:
                self._save(answers)
            raise

    def _collect(self, answers: dict[TaskRun, list[Answer]]) -> None:
        """Adds each task's answers as soon as it has them all, so that a later failure does not lose them."""

        def converse(task_run: TaskRun) -> Any:
            answers[task_run] = yield from task_run.converse()

        # Tasks share their batches, except for those that can hold only a few conversations open, which take turns.
        shared = [each for each in self.task_runs if each.task.max_open_conversations is None]
        with self.client.distributor.leading():
            for task_runs in (shared, *([each] for each in self.task_runs if each not in shared)):
                drive(together(map(converse, task_runs)), self.client.respond)

    def _save(self, answers: Mapping[TaskRun, list[Answer]]) -> None:
        if answers:
            unscored = [task_run.result(found, scored=False) for task_run, found in answers.items()]
            rescue.save_answers(unscored, self.describe_model())
