"""A dataset's prompts and images, for use outside lm-eval."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from lm_eval_ext import catalog
from lm_eval_ext.api import Message
from lm_eval_ext.benchmarks.reform.copies import Copy
from lm_eval_ext.benchmarks.reform.datasets import Dataset, parse_task
from lm_eval_ext.benchmarks.reform.exam import LiveExam
from lm_eval_ext.benchmarks.reform.exporting import scored_fields, wording_fields
from lm_eval_ext.benchmarks.reform.items import Question
from lm_eval_ext.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Example:
    """One copy of one question."""

    # It opens the first user turn. The copies and rounds of an item share this object.
    image: "Image"
    messages: list[Message]
    # The opening words of the reply, for the model to continue.
    prefill: str
    max_tokens: int
    # In this copy's order. Under likelihood, score each as the reply.
    options: tuple[str, ...]
    _dataset: Dataset
    _question: Question
    _copy: Copy

    @property
    def id(self) -> str:
        """The question's, which its copies share."""
        return self._question.id

    @property
    def gold(self) -> tuple[str, ...]:
        """The right option, the accepted text, or the reference captions."""
        return self._question.gold

    def record(self, prediction: str | int) -> dict[str, Any]:
        """With a reply or an option's index, an entry of the JSON list that `lm-eval-ext score` reads."""
        return wording_fields(self._copy) | scored_fields(self._dataset, self._question, self._copy, prediction)


def examples(task: str, **options: Any) -> Iterator[Example]:
    """What a task such as `reform_vqa_v2` shows a model, an image at a time. Dialogues are offline.

    `options` are the benchmark's, with `data_dir` among them.
    """
    dataset, method = parse_task(task)
    if options.get("online") or options.get("instability_by"):
        raise InputError("`online` and `instability_by` work only in a run of lm_eval.")
    name = f"reform_{dataset.id}{'_likelihood' if method == 'likelihood' else ''}"
    exam = cast(LiveExam, catalog.load_task(name, options | {"online": False})[0])
    exam.check()
    return _examples(exam)


def _examples(exam: LiveExam) -> Iterator[Example]:
    for item in exam.items:
        assert item.scene
        image = item.scene.load()
        for round, question in enumerate(item.questions):
            for copy in exam.copies(item, round, ()):
                limit = exam.dataset.max_tokens
                yield Example(image, copy.messages, copy.prefill, limit, copy.options, exam.dataset, question, copy)
