"""The items of a task. Each is an image with one question, or with one question for each round of a dialogue."""

from dataclasses import dataclass

from lm_eval_ext.benchmarks.reform.images import ItemImage


@dataclass(frozen=True)
class ReformQuestion:
    # Upstream's `sample_id`.
    id: str
    # The right option, the accepted text (in one part or several), or the reference captions.
    gold: tuple[str, ...]
    # The ways in which the record words the question. There are none if the dataset's wording supplies it.
    phrasings: tuple[str, ...] = ()
    # The options in stored order, with the gold once among them. There are none if distractors come from a pool.
    options: tuple[str, ...] = ()
    # `slot` fills the `{}` of the instruction, and `appended` follows the question.
    slot: str = ""
    appended: str = ""


@dataclass(frozen=True)
class ReformItem:
    id: str
    questions: tuple[ReformQuestion, ...]
    # The number of questions that come before this item in the file.
    number: int = 0
    # An item that was read from one of upstream's output files has no image.
    image: ItemImage | None = None
