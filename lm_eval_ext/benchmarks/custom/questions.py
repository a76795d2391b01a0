"""The questions of a test set, and how its rows become items or saved answers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lm_eval_ext.api import Image
from lm_eval_ext.benchmarks.custom.choices import LETTERS, right_option
from lm_eval_ext.benchmarks.custom.options import CustomOptions
from lm_eval_ext.benchmarks.custom.tables import as_text, optional_text, read_rows, required_text
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.records import Row

# Under these names a column would be left out of every prompt, although it was meant as the field.
_MISNAMED = {"input": ("input", "context"), "system": ("system_prompt", "system_message", "system_instruction")}


@dataclass(frozen=True)
class CustomQuestion:
    """The part of a row that the tested model is shown."""

    instruction: str
    input: str = ""
    system: str = ""
    images: tuple[Image, ...] = ()
    options: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """The user's turn."""
        listed = "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, self.options, strict=False))
        return "\n\n".join(filter(None, (self.instruction, self.input, listed)))

    def __str__(self) -> str:
        return f"{self.system}\n\n{self.text}" if self.system else self.text

    def digest(self) -> str:
        more = [self.system, [image.key for image in self.images], self.options]
        return digest([self.instruction, self.input, *(more if any(more) else ())])


@dataclass(frozen=True)
class CustomItem:
    """One question with its reference answer. For a question with options, that is the right one's letter."""

    id: str
    question: CustomQuestion
    reference: str
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """The fields of one kind of test set."""

    # The fields that every question has, and those that it may have.
    required: tuple[str, ...]
    optional: tuple[str, ...]
    reference: str
    question: Callable[[Row], CustomQuestion]

    def read_items(self, path: Path, options: CustomOptions) -> list[CustomItem]:
        items = []
        # Spellings of a category that differ only in case or spacing share one row, under the first of them.
        spellings: dict[str, str] = {}
        for name, question, row in self._questions(path, self.reference, options):
            reference = required_text(row, self.reference)
            if question.options:
                reference = right_option(row, reference, question.options)
            categories = (spellings.setdefault(label.casefold(), label) for label in _labels(row, row.get("category")))
            items.append(CustomItem(name, question, reference, tuple(dict.fromkeys(categories))))
        return items

    def read_responses(self, path: Path, options: CustomOptions) -> dict[str, str]:
        """Returns the answers by item id, from rows that hold their question and a `response`."""
        rows = self._questions(path, "response", options)
        return {name: as_text(row, "response", row["response"]) for name, _, row in rows}

    def _questions(self, path: Path, column: str, options: CustomOptions) -> Iterator[tuple[str, CustomQuestion, Row]]:
        """Yields each row that has `column`, with its id and question.

        An id is a digest of the question, so sorting or extending a file never pairs an answer with another question.
        """
        fields = [*self.required, self.reference, *self.optional, "category", "response"]
        rows = read_rows(path, [*self.required, column], fields, options)
        for row in {tuple(row.fields): row for row in reversed(rows)}.values():
            _refuse_misnamed(row, self.optional)
        copies: Counter[str] = Counter()
        for row in rows:
            question = self.question(row)
            name = question.digest()
            copies[name] += 1
            yield name if copies[name] == 1 else f"{name}-{copies[name]}", question, row


def _labels(row: Row, category: Any) -> list[str]:
    """Returns the labels in a row's category, which may be a list of them."""
    listed = category if isinstance(category, list) else [category]
    texts = (as_text(row, "category", str(label) if isinstance(label, list) else label) for label in listed)
    return [" ".join(text.split()) for text in texts if text]


def _refuse_misnamed(row: Row, optional: Sequence[str]) -> None:
    for field in (field for field in optional if field in _MISNAMED and field not in row):
        for name in row.fields:
            plain = "_".join(name.lower().split())
            if plain.startswith(_MISNAMED[field]) or get_close_matches(plain, [field], cutoff=0.8):
                raise row.error(
                    f"there is '{name}' but no '{field}'. To use it, give the option 'columns': "
                    f'{{"{field}": "{name}"}}. To leave it out: {{"{field}": null}}'
                )


def _instruction(row: Row) -> CustomQuestion:
    return CustomQuestion(required_text(row, "instruction"), optional_text(row, "input"), optional_text(row, "system"))


INSTRUCTIONS = Layout(("instruction",), ("input", "system"), "output", _instruction)
