"""The wording of one dataset under one method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DatasetWording:
    instructions: tuple[str, ...]
    # The in-context example, which is a question with its options and then the answer.
    example: tuple[str, ...] = ()
    # The question that is asked if the records hold none.
    question: str = ""
