"""What the task files say, and what `--metadata '{"custom_tools": {...}}'` may hold."""

from dataclasses import dataclass, field
from typing import Literal

from lm_eval_ext.api import JudgeOptions

Rule = Literal["exact", "loose", "judge", "ignore"]


@dataclass(frozen=True)
class ToolsDataset:
    # The tools stand in the prompt, and a grammar holds the reply to a list of calls.
    structured: bool = False


@dataclass(frozen=True)
class ToolsOptions(JudgeOptions):
    """The options that docs/custom_tools.md describes."""

    # How to compare the arguments that match each pattern, such as `refund.note` or `*.address.city`.
    arguments: dict[str, Rule] = field(default_factory=dict)
