"""Says what a score measures, what limits it, and what it cost."""

from collections.abc import Sequence

from lm_eval_ext import catalog
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import TaskRecord
from lm_eval_ext.results.usage import Usage

MARK_MEANINGS = {
    "sample": "The items are the pack's small model-written sample. The score shows only that the task runs.",
    "custom data": "The items are not the benchmark's official ones, so published scores do not compare.",
    "own wording": "The prompts use the pack's wording instead of the benchmark's official one.",
    "partial": "Some of the tasks or items that make up the official score are missing.",
    "own prompt": "The task file's doc_to_text replaced the benchmark's prompt.",
    "filtered": "The task file's filter_list changed the replies before they were scored.",
    "added metrics": "The task file's metric_list added metrics to the benchmark's own.",
    "records skipped": "Some records of the data could not be used, and were left out.",
    "other items": "This run had other data or items than the rest, so it is not compared with them.",
    "other weights": "This run weighs the group's tasks differently, so it is not compared with the rest.",
}
# The keys are those of `TaskRecord.replies`.
LOST_ITEMS = {"too_long_items": "did not fit the context", "refused_items": "were refused by the server"}


def score_description(record: TaskRecord) -> str:
    """Returns what a task's `score` measures, or an empty string if its task file is not installed here."""
    try:
        metric = catalog.definition(record.signature.task).metrics.get("score")
    except InputError:
        return ""
    return metric.description if metric else ""


def limits(run: LabelledRun, tasks: Sequence[str]) -> list[str]:
    """Returns phrases such as `16 of 400 items` for what limits a run's score over the given tasks."""
    sizes = {task: run.measures[task][0].size for task in tasks if task in run.measures}
    done = sum(sizes.values())
    available = sum(run.sizes.get(task, {}).get("original", size) for task, size in sizes.items())
    phrases = [f"{done:,} of {available:,} items"] if done < available else []
    counts = [run.tasks[task].replies for task in tasks if task in run.tasks]
    if cut_off := sum(count.get("cut_off", 0) for count in counts):
        replies = sum(count.get("total", 0) for count in counts)
        phrases.append(f"{cut_off:,} of {replies:,} replies cut off{_token_limit(counts)}")
    for key, fate in LOST_ITEMS.items():
        if lost := sum(count.get(key, 0) for count in counts):
            phrases.append(f"{lost:,} of {done:,} items {fate}")
    return phrases


def _token_limit(counts: Sequence[dict[str, int]]) -> str:
    found = {count.get("max_tokens", 0) for count in counts if count.get("cut_off")}
    return "" if 0 in found else f" at {'up to ' if len(found) > 1 else ''}{max(found):,} tokens"


def cost_per_item(run: LabelledRun, tasks: Sequence[str]) -> str:
    """Returns the mean tokens and seconds of an item of the given tasks, or an empty string unless all record them."""
    records = [run.tasks.get(task) for task in tasks]
    measured = [(record.usage, len(record.answers)) for record in records if record and record.usage]
    if not measured or len(measured) < len(records):
        return ""
    return describe_usage(sum((usage for usage, _ in measured), Usage()), sum(size for _, size in measured))


def describe_usage(usage: Usage, items: int = 1) -> str:
    """Returns a phrase such as `312 in, 41 out, 0.80 s`, without the figures that a back end did not report."""
    tokens = f"{usage.prompt_tokens / items:,.0f} tokens in, {usage.output_tokens / items:,.0f} out"
    figures = [tokens] if usage.prompt_tokens or usage.output_tokens else []
    return ", ".join(figures + ([describe_seconds(usage.seconds / items)] if usage.seconds else []))


def describe_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
