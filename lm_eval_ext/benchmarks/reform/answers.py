"""The model's answer to each variant of a question, and the option that the answer chooses."""

import re
from collections import Counter
from collections.abc import Sequence

import msgspec

from lm_eval_ext.api import Answer
from lm_eval_ext.benchmarks.reform.options import Variation
from lm_eval_ext.benchmarks.reform.variants import OPTION_LABELS
from lm_eval_ext.errors import InputError

_LABEL = re.compile(r"\(([1-9A-Za-z])\)")
_INDEX = {label: index for labels in OPTION_LABELS.values() for index, label in enumerate(labels)}


class VariantAnswer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The answer to one variant. The stored answer to an item is a list of these."""

    # The reply, or under likelihood the index of the chosen option. It is None if the model never answered.
    prediction: str | int | None
    # The options are in this variant's order, and `gold` is the index of the right one.
    options: tuple[str, ...] = ()
    gold: int | None = None
    round: int = 0
    varies: Variation | None = None
    # The server's reason, if it refused the request.
    refusal: str = ""
    # The question as one of upstream's output files words it. A run's own wording is built again from its options.
    question: str = ""

    def __post_init__(self) -> None:
        if self.gold is not None and not 0 <= self.gold < len(self.options):
            raise ValueError("the gold is not among the options")

    @property
    def index(self) -> int | None:
        """The index that the reply's first bracketed label gives, such as 1 for `(B)`. It may be out of range."""
        if not isinstance(self.prediction, str):
            return self.prediction
        found = _LABEL.search(self.prediction)
        return _INDEX[found[1]] if found else None

    @property
    def chosen_text(self) -> str:
        """The text of the chosen option, or the reply itself if it chooses none."""
        index = self.index
        if index is not None and 0 <= index < len(self.options):
            return self.options[index]
        return "" if self.prediction is None else str(self.prediction)


def vote(answers: Sequence[VariantAnswer]) -> str:
    """Returns the most frequent answer, or the earliest on a tie. This answer goes into a dialogue's history."""
    given = Counter(a.chosen_text for a in answers if a.varies is None and a.prediction is not None)
    return max(given, key=given.__getitem__, default="")


def as_answer(answers: Sequence[VariantAnswer]) -> Answer:
    return msgspec.to_builtins(list(answers))


def from_answer(answer: Answer, item_id: str) -> list[VariantAnswer]:
    try:
        return msgspec.convert(answer, list[VariantAnswer])
    except msgspec.ValidationError as error:
        raise InputError(f"The saved answer to item {item_id} is damaged ({error}). Run that item again.") from error
