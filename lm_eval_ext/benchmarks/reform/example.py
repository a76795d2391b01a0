"""A dataset's prompts and images, for use outside lm-eval."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from lm_eval_ext import catalog
from lm_eval_ext.api import Message
from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.exporting import scored_fields, wording_fields
from lm_eval_ext.benchmarks.reform.items import ReformQuestion
from lm_eval_ext.benchmarks.reform.task import LiveTask
from lm_eval_ext.benchmarks.reform.variants import Variant
from lm_eval_ext.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class ReformExample:
    """One variant of one question, ready to be put to a model."""

    # The image opens the first user turn. All variants and rounds of an item share this object.
    image: "Image"
    messages: list[Message]
    # The opening words of the reply, for the model to continue.
    prefill: str
    max_tokens: int
    # The options are in this variant's order. Under likelihood, score each of them as the reply.
    options: tuple[str, ...]
    _dataset: Dataset
    _question: ReformQuestion
    _variant: Variant

    @property
    def id(self) -> str:
        """The id of the question, which all its variants share."""
        return self._question.id

    @property
    def gold(self) -> tuple[str, ...]:
        """The right option, the accepted text, or the reference captions."""
        return self._question.gold

    def record(self, prediction: str | int) -> dict[str, Any]:
        """Returns an entry of the JSON list that `lm-eval-ext score` reads, given a reply or an option's index."""
        return wording_fields(self._variant) | scored_fields(self._dataset, self._question, self._variant, prediction)


def examples(task: str, **options: Any) -> Iterator[ReformExample]:
    """Yields the prompts of a task such as `reform_vqa_v2`, and decodes one image at a time.

    `options` are the benchmark's, with `data_dir` among them. A dialogue's history holds the gold answers.
    """
    definition = catalog.definition(task)
    if definition.benchmark.name != "reform":
        raise InputError(f"{task} is not a task of ReForm-Eval. `lm-eval-ext tasks 'reform_*'` lists them.")
    if options.get("online") or options.get("instability_by"):
        raise InputError("`online` and `instability_by` work only in a run of lm_eval.")
    loaded = cast(LiveTask, definition.with_options(options | {"online": False}).load())
    loaded.check(loaded.items)
    return _examples(loaded, definition.generation_kwargs["max_gen_toks"])


def _examples(task: LiveTask, max_tokens: int) -> Iterator[ReformExample]:
    for item in task.items:
        assert item.image
        image = item.image.load()
        for round, question in enumerate(item.questions):
            for variant in task.variants(item, round, ()):
                yield ReformExample(
                    image,
                    variant.messages,
                    variant.prefill,
                    max_tokens,
                    variant.options,
                    task.dataset,
                    question,
                    variant,
                )
