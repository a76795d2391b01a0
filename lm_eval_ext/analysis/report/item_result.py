"""The records from which the page shows an item."""

import json
from typing import Any, NamedTuple

import msgspec

from lm_eval_ext.api import Difference, Turn

# An item is identified by its task, the hash of the task's data, and its id. Its variants and rounds share this key.
UnitKey = tuple[str, str, str]


class ItemKey(NamedTuple):
    """Identifies one entry of the list. It includes the data's hash, so runs share an entry only on the same data."""

    task: str
    data: str
    id: str
    unit: str
    part: str | None = None
    round: int | None = None

    @property
    def unit_key(self) -> UnitKey:
        return self.task, self.data, self.unit


class ItemTexts(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that the page shows and searches of one run's answer. It holds only texts, and its names are the script's."""

    error: str | None = None
    question: str | None = None
    reply: str | None = None
    gold: str | None = None
    reason: str | None = None
    turns: list[Turn] = []
    difference: Difference | None = None
    # These are the gold calls and the model's calls of the failing turn that have no equal on the other side.
    unmatched: tuple[list[str], list[str]] | None = None
    # Each function has its name and its description.
    functions: list[tuple[str, str]] = []
    options: list[str] = []
    # Each message maps its role to its text.
    transcript: list[dict[str, str]] = []


class ItemResult(NamedTuple):
    """One run's result for one entry of the list."""

    score: float | None
    texts: ItemTexts
    failed_turn: int | None = None
    # This says what the answer cost, and whether it was cut off.
    remark: str = ""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
