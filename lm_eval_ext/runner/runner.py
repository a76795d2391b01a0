"""One run of the pack's tasks on one model: choose items, converse, review, score."""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_ext.api import drive, together
from lm_eval_ext.errors import Unavailable
from lm_eval_ext.plugin import selection
from lm_eval_ext.plugin.task import PackTask
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.runner import rescue
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.task_run import TaskRun


class Runner:
    def __init__(self, lm: Any, tasks: Sequence[PackTask], arguments: Mapping[str, Any]) -> None:
        """`arguments` are those of lm-eval's `evaluate`. A model that cannot take a task is refused here."""
        self.client = ModelClient(lm, arguments["apply_chat_template"])
        self.sittings = []
        for task in tasks:
            try:
                self.sittings.append(TaskRun(task, self.client, arguments))
            except Unavailable as reason:
                selection.leave_out(task, reason)
        if not self.sittings:
            raise Unavailable(str(tasks[0].unavailable))
        self.model_side = self.client.backend.describe()
        self.saved = False

    def run(self) -> list[TaskResult] | None:
        """None on every rank but the first."""
        if not self.client.ranks.leads:
            self.client.ranks.follow()
            return None
        # Light tasks share their batches. Those that hold few conversations open at once take turns.
        light = [sitting for sitting in self.sittings if sitting.exam.window is None]
        rounds = [light, *([sitting] for sitting in self.sittings if sitting not in light)]
        try:
            with self.client.ranks.leading():
                for sittings in rounds:
                    drive(together(sitting.converse() for sitting in sittings), self.client.respond)
            self.model_side = self.client.backend.describe()  # The first request can change the model's path.
            if any(sitting.exam.judge and not sitting.task.predict_only for sitting in self.sittings):
                self._save_answers()
            return [sitting.finish() for sitting in self.sittings]
        except BaseException:
            self._save_answers()
            if not all(sitting.answers for sitting in self.sittings):
                rescue.save_replies(self.client)
            raise

    def _save_answers(self) -> None:
        task_results = [sitting.result() for sitting in self.sittings if sitting.answers]
        if task_results and not self.saved:
            self.saved = True
            rescue.save_answers(task_results, self.model_side)
