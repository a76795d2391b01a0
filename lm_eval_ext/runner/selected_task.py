"""A task that the user selected for a run, as the plug-in hands it to the runner."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from lm_eval_ext.api import BenchmarkTask
from lm_eval_ext.catalog import TaskDefinition
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.runner.customisation import Customiser

T = TypeVar("T")


@dataclass(frozen=True)
class SelectedTask:
    definition: TaskDefinition
    task: BenchmarkTask[Any]
    customiser: Customiser
    # What the user's copy of the task file and `--gen_kwargs` set over the task's own generation settings.
    generation_overrides: Mapping[str, Any]
    fewshot: int
    seed: int
    predict_only: bool
    # The task was selected only as a group's member, so the run may go on without it.
    optional: bool


def leave_out(name: str, optional: bool, reason: Unavailable) -> None:
    """Warns that an optional task cannot run. For a task that the user named, it raises the reason instead."""
    if not optional:
        raise reason
    log.warning("%s is left out, so its groups' totals are partial: %s", name, reason)


def choose_items(
    name: str, items: Sequence[T], limit: float | None, samples: Mapping[str, list[int]] | None
) -> list[T]:
    """Returns the items that `--limit` or `--samples` selects."""
    if indices := (samples or {}).get(name):
        if not all(type(index) is int and 0 <= index < len(items) for index in indices):
            raise InputError(f"--samples for {name} must be whole numbers from 0 to {len(items) - 1}.")
        return [items[index] for index in sorted(set(indices))]
    if limit is not None and limit < 0:
        raise InputError("--limit cannot be negative.")
    return list(items[: math.ceil(len(items) * limit) if limit < 1 else int(limit)] if limit else items)
