"""Finds the differences in settings and items that make two runs of a task incomparable."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from lm_eval_ext.analysis.measures import Measure
from lm_eval_ext.analysis.other_tasks import DATASET_AS_LOADED, FALLBACK_CONDITIONS


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """Yields a phrase such as `fewshot (0 against 5)` for each setting that both runs record and that differs."""
    logged = "documents" in before and "documents" in after
    for name, old in before.items():
        new = after.get(name)
        if old is None or new is None or (logged and name in FALLBACK_CONDITIONS):
            continue
        if name == DATASET_AS_LOADED or (name == "dataset" and old == after.get(DATASET_AS_LOADED)):
            continue
        # Task files write one version as 1 or as 1.0.
        if name == "version" and str(old).removesuffix(".0") == str(new).removesuffix(".0"):
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            pairs = [(f"{name}.{key}", old.get(key), new.get(key)) for key in dict.fromkeys([*old, *new])]
        else:
            pairs = [(name, old, new)]
        yield from (
            f"{setting} ({_format_setting(one)} against {_format_setting(other)})"
            for setting, one, other in pairs
            if one != other
        )


def unrecorded_settings(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Returns the settings that one of the runs does not record, as happens with answers in upstream's formats."""
    names = ("fewshot", "template", "system", "generation")
    return [name for name in names if before.get(name) is None or after.get(name) is None]


def describe_item_mismatch(old: Measure, new: Measure) -> str | None:
    """Returns a phrase that says how two measures' items differ, or None if they are equal or either lists no items."""
    if not old.ids or not new.ids or (old.ids, old.items) == (new.ids, new.items):
        return None
    unmatched_id = min(set(old.ids) ^ set(new.ids), default=None)
    return f"items ({old.size} against {new.size}" + (f"; only one run has '{unmatched_id}')" if unmatched_id else ")")


def _format_setting(value: Any) -> str:
    return "unset" if value is None else value if isinstance(value, str) else json.dumps(value)[:80]
