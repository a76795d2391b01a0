"""The keys of `dataset_kwargs`: those that say which task it is, and those that a user may set."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec


@dataclass(frozen=True)
class ShoppingDataset:
    """Which files a task reads, and how many new tokens their questions get."""

    # Upstream has two sets of scripts, with different prompts, token limits and parsing. The skill-wise set reads
    # `skills/`, and the task-wise set reads the other folders. None means whichever set reads the named file.
    protocol: Literal["skill_wise", "task_wise"] | None
    # The start of a skill file's name, or a task file's name without `_dataset`. None selects every task file.
    name: str | None = None
    # The limit for a skill's questions, except multiple-choice ones, which the option `multi_choice_tokens` covers.
    skill_wise_max_tokens: int | None = None
    # The limit for a task file's questions, by the folder that holds the file.
    task_wise_max_tokens: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ShoppingOptions:
    """The options that docs/shopping_mmlu.md describes."""

    use_letter_choices: bool = False
    use_task_specific_prompt: bool = False
    # If this is None, a chat reply is read for the option that it states, and any other by its first character.
    choice_rule: Literal["stated", "first_character"] | None = None
    # If this is None, the rule decides.
    multi_choice_tokens: Annotated[int, msgspec.Meta(ge=1)] | None = None
    # If this is None, the model's name decides.
    phi_suffix: bool | None = None
