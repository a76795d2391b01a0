"""Writes the notes at the top of a report, on degenerate runs and on what the page cannot show."""

from collections.abc import Iterator, Sequence

from lm_eval_ext.analysis.display import join_truncated
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun


def diagnoses(runs: Sequence[LabelledRun]) -> Iterator[tuple[LabelledRun, str, str]]:
    """Yields a run, a task and a sentence for each sign that the run is degenerate on that task."""
    for run in runs:
        for task, sentences in run.snapshot.diagnoses.items():
            yield from ((run, task, sentence) for sentence in sentences)


def missing_logs(runs: Sequence[LabelledRun], rescore: bool) -> Iterator[str]:
    for run in runs:
        tasks = [task for task in run.snapshot.conditions if task not in run.logged]
        if pack_tasks := [task for task in tasks if task in run.tasks and not rescore]:
            yield (
                f"{run.name} has no sample log, so no prompts, gold or reasons, for {join_truncated(pack_tasks)}. "
                "Give lm_eval --log_samples, or the report --rescore."
            )
        if other_tasks := [task for task in tasks if task not in run.tasks]:
            yield f"{run.name} has no sample log, so no items, for {join_truncated(other_tasks)}. Use --log_samples."
