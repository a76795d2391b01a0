"""Parses the comma-separated lists in replies and gold answers."""

import contextlib
from typing import Any

from lm_eval_ext.sources.syntax import literal


def first_line(text: str) -> str:
    """Returns the first line of a text. Leading line feeds are skipped, but other leading white space is not."""
    return text.lstrip("\n").partition("\n")[0]


def integers(text: str) -> list[int]:
    """Returns the comma-separated pieces that Python's `int` accepts, as integers, and drops the rest."""
    found = []
    for piece in text.split(","):
        with contextlib.suppress(ValueError):
            found.append(int(piece))
    return found


def gold_list(gold: Any) -> list[Any]:
    """Returns a target as a list. lm-eval may pass a list, a list as JSON or Python text, or comma-separated text."""
    if isinstance(gold, list | tuple):
        return list(gold)
    text = str(gold).strip()
    return list(literal(text)) if text.startswith("[") else [piece.strip() for piece in text.split(",")]
