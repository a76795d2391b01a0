"""Formats numbers, names and lists for the gate's outputs and the report."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Returns the text with control characters replaced, so that a name from data cannot steer a terminal or XML."""
    return _UNPRINTABLE.sub("\ufffd", text)


def format_number(value: float | None, sign: str = "", digits: int = 4) -> str:
    """Returns the value as a table shows it, or an empty string for None. `sign` is a format option such as `+`."""
    if value is None:
        return ""
    # Adding zero turns a rounded -0.0 into 0.0.
    return f"{round(value, digits) + 0.0:{sign}.{digits}f}" if abs(value) < 1000 else f"{value:{sign}.5g}"


def metric_label(metric: str, higher_is_better: bool | None) -> str:
    return metric.removesuffix(",none") + (" (lower is better)" if higher_is_better is False else "")


def join_truncated(names: list[str], limit: int = 5) -> str:
    """Returns the first `limit` names joined by commas, followed by the number of those left out."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def list_topics(topics: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns a sentence for each topic that has any names, which lists the first few."""
    return [f"{topic}: {join_truncated(list(dict.fromkeys(names)))}." for topic, names in topics.items() if names]


def describe_diagnoses(runs: Mapping[str, Mapping[str, Sequence[str]]]) -> list[str]:
    """Returns a line for each diagnosis, given each run's label and its diagnoses by task."""
    tasks = defaultdict(list)
    for label, diagnoses in runs.items():
        for task, messages in diagnoses.items():
            for message in messages:
                tasks[label, message].append(task)
    return [
        f"{label} looks degenerate on {join_truncated(names)}. {message}" for (label, message), names in tasks.items()
    ]
