"""Lets lm-eval's Weights & Biases logger make sample tables for a run that holds the pack's tasks."""

import copy
import json
from collections.abc import Callable, Mapping
from typing import Any

from lm_eval_ext.results.record import KEY


def log_eval_samples(original: Callable[..., None], logger: Any, samples: Mapping[str, list[dict[str, Any]]]) -> None:
    """The logger expects samples for every row that is no group's, which `TASK::PART` rows do not have."""
    if KEY in logger.results:
        logger, ours = copy.copy(logger), logger.results[KEY]["tasks"]
        logger.task_names = [name for name in logger.task_names if name in samples]
        samples = {name: list(map(_as_table_row, lines)) if name in ours else lines for name, lines in samples.items()}
    original(logger, samples)


def _as_table_row(line: dict[str, Any]) -> dict[str, Any]:
    """Returns the line with every prompt and reply as text, since a table's column holds values of one type."""
    return {
        **line,
        "arguments": [(_text(prompt), settings) for prompt, settings in line["arguments"]] or [("", {})],
        "resps": [[_text(reply)] for (reply,) in line["resps"]] or [[""]],
        "filtered_resps": list(map(_text, line["filtered_resps"])) or [""],
    }


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
