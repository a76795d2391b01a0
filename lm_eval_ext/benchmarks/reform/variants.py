"""Builds the variants of a question, which differ in instruction, option order and option labels.

Upstream and the option `copies` call them copies.
"""

import random
import string
from collections.abc import Sequence
from dataclasses import dataclass

from lm_eval_ext.api import Message
from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.items import ReformItem, ReformQuestion
from lm_eval_ext.benchmarks.reform.loader import DISTRACTORS
from lm_eval_ext.benchmarks.reform.options import ReformOptions, Variation
from lm_eval_ext.benchmarks.reform.wording.dataset_wording import DatasetWording

OPTION_LABELS = {"upper": string.ascii_uppercase, "lower": string.ascii_lowercase, "number": string.digits[1:]}
ANSWER_PREFIX = "The answer is"
DEFAULT_COPIES = 5
# Some servers and chat templates refuse an empty turn, so this stands for an earlier round's missing answer.
NO_ANSWER = "(no answer)"


@dataclass(frozen=True)
class Variant:
    """One way of asking a question, which becomes one prompt."""

    question: str
    instruction: str = ""
    # The turns before the question. They alternate between the user and the assistant.
    history: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    # The index of the right option.
    gold: int | None = None
    # One character labels each option, as in "ABCD". It is empty if the options are not shown.
    labels: str = ""
    prefill: str = ""
    round: int = 0
    # An unscored variant measures one source of instability, which is named here. It is None in a scored variant.
    varies: Variation | None = None

    @property
    def messages(self) -> list[Message]:
        turns = [*self.history, with_options(self.question, self.options, self.labels)]
        if self.instruction:
            turns[0] = f"{self.instruction} {turns[0]}"
        return [{"role": "assistant" if index % 2 else "user", "content": turn} for index, turn in enumerate(turns)]


def with_options(question: str, options: Sequence[str], labels: str) -> str:
    listed = "; ".join(f"({label}) {option}" for label, option in zip(labels, options, strict=False))
    return f"{question} Options: {listed}." if listed else question


@dataclass(frozen=True)
class VariantBuilder:
    """Builds variants.

    Each random draw is seeded by its question and variant, so batching and `--limit` change none.
    """

    dataset: Dataset
    options: ReformOptions
    wording: DatasetWording
    pool: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return self.options.copies or (DEFAULT_COPIES if self.dataset.has_options else 1)

    @property
    def shows_options(self) -> bool:
        return self.dataset.has_options and self.dataset.method == "generation"

    @property
    def prefix(self) -> str:
        wanted = self.options.answer_prefix and self.dataset.method == "generation" and self.dataset.shape != "caption"
        return ANSWER_PREFIX if wanted else ""

    @property
    def variations(self) -> list[Variation]:
        """The sources of instability that the user asked for and that have an effect on this task's prompts."""
        asked = () if self.dataset.shape == "caption" else sorted(set(self.options.instability_by))
        return [variation for variation in asked if variation == "instruction" or self.shows_options]

    def variants(self, item: ReformItem, earlier_answers: Sequence[str] = ()) -> list[Variant]:
        """Returns the variants of the round that follows `earlier_answers`."""
        history = self._history(item, earlier_answers)
        sets: list[tuple[Variation | None, int]] = [(None, self.count)]
        sets += [(variation, max(self.count, DEFAULT_COPIES)) for variation in self.variations]
        return [
            self._variant(item, len(earlier_answers), history, number, varies)
            for varies, n in sets
            for number in range(n)
        ]

    def wording_of(self, item: ReformItem, round: int, number: int, rotate: bool = False) -> tuple[str, str]:
        """Returns the instruction and the question of a variant. `rotate` overrides `rotate_instructions`."""
        question = item.questions[round]
        if rotate or self.options.rotate_instructions or self.dataset.shape == "caption":
            turn = number
        else:
            turn = item.number + round
        if self.dataset.shape == "caption" and self.count == 1:
            turn = self._random(question, "instruction", 0).randrange(len(self.wording.instructions))
        instruction = self.wording.instructions[turn % len(self.wording.instructions)]
        if self.dataset.instruction_is_question:
            return "", instruction.replace("{}", question.slot)
        phrasings = question.phrasings or (self.wording.question,)
        return instruction, phrasings[turn % len(phrasings)] + question.appended

    def _variant(
        self, item: ReformItem, round: int, history: tuple[str, ...], number: int, varies: Variation | None
    ) -> Variant:
        question = item.questions[round]

        def draw(variation: str) -> int:
            """Returns the number that seeds this variation. One that is held fixed is drawn as in the first variant."""
            return number if varies in (None, variation) else 0

        instruction, text = self.wording_of(item, round, draw("instruction"), varies == "instruction")
        if not self.dataset.has_options:
            return Variant(text, instruction, history, prefill=self.prefix, varies=varies)

        (gold,) = question.gold
        options = list(question.options) or [*self._distractors(question, draw("distractors")), gold]
        if self.options.shuffle_options or varies == "order":
            self._random(question, "order", draw("order")).shuffle(options)
        style = "random" if varies == "mark" else self.options.marks
        labels = self._labels(question, style, len(options), draw("mark"))
        return Variant(
            text, instruction, history, tuple(options), options.index(gold), labels, self.prefix, round, varies
        )

    def _distractors(self, question: ReformQuestion, number: int) -> list[str]:
        drawn = self._random(question, "distractors", number).sample(self.pool, DISTRACTORS + 1)
        return [option for option in drawn if option not in question.gold][:DISTRACTORS]

    def _labels(self, question: ReformQuestion, style: str, count: int, number: int) -> str:
        if not self.shows_options:
            return ""
        if style != "random":
            return OPTION_LABELS[style]
        return self._random(question, "mark", number).choice(
            [labels for labels in OPTION_LABELS.values() if len(labels) >= count]
        )

    def _history(self, item: ReformItem, earlier_answers: Sequence[str]) -> tuple[str, ...]:
        turns = []
        if self.options.in_context and self.wording.example:
            question, answer = self.wording.example
            turns += [question, self._prefixed(answer) if self.dataset.example_has_prefix else answer]
        for earlier, answer in zip(item.questions, earlier_answers, strict=False):
            labels = self._labels(earlier, self.options.marks, len(earlier.options), 0)
            if labels and answer in earlier.options:
                answer = f"({labels[earlier.options.index(answer)]}) {answer}"
            said = self._prefixed(answer)
            turns += [with_options(earlier.phrasings[0], earlier.options, labels), said if said.strip() else NO_ANSWER]
        return tuple(turns)

    def _prefixed(self, answer: str) -> str:
        return f"{self.prefix} {answer}" if self.prefix else answer

    def _random(self, question: ReformQuestion, purpose: str, number: int) -> random.Random:
        return random.Random(ascii((self.options.seed, self.dataset.id, question.id, purpose, number)))
