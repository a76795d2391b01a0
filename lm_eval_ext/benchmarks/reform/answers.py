"""What a model answered to each copy, and what its answers stand for."""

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
    """An item's answer is a list of these."""

    # The reply, or under likelihood an option's index. None where the model never answered.
    prediction: str | int | None
    # As this copy had them.
    options: tuple[str, ...] = ()
    gold: int | None = None
    round: int = 0
    varies: Variation | None = None

    def __post_init__(self) -> None:
        if self.gold is not None and not 0 <= self.gold < len(self.options):
            raise ValueError("the gold is not among the options")

    @property
    def index(self) -> int | None:
        """The first bracketed label, of whichever alphabet. It may lie beyond the options."""
        if not isinstance(self.prediction, str):
            return self.prediction
        found = _LABEL.search(self.prediction)
        return _INDEX[found[1]] if found else None

    @property
    def meaning(self) -> str:
        """The chosen option's text, or else the reply itself."""
        index = self.index
        if index is not None and 0 <= index < len(self.options):
            return self.options[index]
        return "" if self.prediction is None else str(self.prediction)


def vote(answers: Sequence[VariantAnswer]) -> str:
    """What goes into a dialogue's history: the commonest meaning, and the earliest on a tie."""
    given = Counter(a.meaning for a in answers if a.varies is None and a.prediction is not None)
    return max(given, key=given.__getitem__, default="")


def as_answer(answers: Sequence[VariantAnswer]) -> Answer:
    return msgspec.to_builtins(list(answers))


def from_answer(answer: Answer, item_id: str) -> list[VariantAnswer]:
    try:
        return msgspec.convert(answer, list[VariantAnswer])
    except msgspec.ValidationError as error:
        raise InputError(f"The saved answer to item {item_id} is damaged ({error}). Run that item again.") from error
