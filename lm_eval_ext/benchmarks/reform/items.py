"""What is asked: an image with one question, or with the rounds of a dialogue."""

from dataclasses import dataclass

from lm_eval_ext.benchmarks.reform.images import ItemImage


@dataclass(frozen=True)
class ReformQuestion:
    # Upstream's `sample_id`.
    id: str
    # The right option, the accepted text (in one part or several), or the reference captions.
    gold: tuple[str, ...]
    # None of them where the wording supplies the question.
    phrasings: tuple[str, ...] = ()
    # In stored order, with the gold once among them. Empty where distractors are drawn from a pool.
    options: tuple[str, ...] = ()
    # What fills the instruction's `{}`, and what follows the question.
    slot: str = ""
    appended: str = ""


@dataclass(frozen=True)
class ReformItem:
    id: str
    questions: tuple[ReformQuestion, ...]
    # How many questions stand before its first in the file.
    number: int = 0
    # Upstream's output files have no images.
    image: ItemImage | None = None
