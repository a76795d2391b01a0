"""Puts the user's questions on images to the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lm_eval_ext.api import Image, Prompt, RunContext
from lm_eval_ext.benchmarks.custom import choices, prompts
from lm_eval_ext.benchmarks.custom.image_files import ImageFolder
from lm_eval_ext.benchmarks.custom.questions import CustomItem, CustomQuestion, Layout
from lm_eval_ext.benchmarks.custom.tables import optional_text, required_text
from lm_eval_ext.benchmarks.custom.task import CustomTask
from lm_eval_ext.sources.records import Row


class ImageTask(CustomTask):
    """Asks each question in one user turn, after its images."""

    wording = choices.REQUEST

    def layout(self, path: Path) -> Layout:
        folder = ImageFolder(path.parent)

        def question(row: Row) -> CustomQuestion:
            # Fine-tuning data marks the image's place in this way, and a processor would take it for another image.
            text = required_text(row, "question").replace("<image>", "").strip()
            return CustomQuestion(
                text, "", optional_text(row, "system"), folder.images_of(row), choices.read_options(row)
            )

        return Layout(("image", "question"), ("options", "system"), "answer", question)

    def check(self, items: Sequence[CustomItem]) -> None:
        super().check(items)
        for image in {image.key: image for item in items for image in item.question.images}.values():
            image.load()

    def prompt(self, item: CustomItem, context: RunContext) -> Prompt:
        question = item.question
        text = f"{question.text}\n\n{choices.REQUEST}" if question.options else question.text
        text = context.doc_to_text(self.doc(item)) if context.doc_to_text else text
        return replace(prompts.verbatim_prompt(text, "chat", question.system), images=question.images)

    def doc(self, item: CustomItem) -> Mapping[str, Any]:
        question = item.question
        return {
            "question": question.instruction,
            "answer": item.reference,
            "options": list(question.options),
            "system": question.system,
            "category": ", ".join(item.categories),
        }

    def image(self, item: CustomItem) -> Image:
        return item.question.images[0]
