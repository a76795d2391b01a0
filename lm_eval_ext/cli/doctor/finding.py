"""The checks of `lm-eval-ext doctor`. Each yields findings as it goes."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "warn", "FAIL"]
    text: str
