"""Puts the user's instructions to the model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lm_eval_ext.api import Prompt, RunContext, Settings
from lm_eval_ext.benchmarks.custom import prompts
from lm_eval_ext.benchmarks.custom.options import PromptStyle
from lm_eval_ext.benchmarks.custom.questions import INSTRUCTIONS, CustomItem, Layout
from lm_eval_ext.benchmarks.custom.task import CustomTask


class InstructionTask(CustomTask):
    """Asks each instruction as a user's turn or in the Alpaca layout."""

    wording = prompts.OWN_OPENINGS

    def layout(self, path: Path) -> Layout:
        return INSTRUCTIONS

    def settings(self, context: RunContext | None) -> Settings:
        return {"style": self._style_for(context) if context else self.spec.options.style, **super().settings(context)}

    def check(self, items: Sequence[CustomItem]) -> None:
        super().check(items)
        if self.spec.options.style == "litgpt":
            prompts.litgpt_openings()

    def prompt(self, item: CustomItem, context: RunContext) -> Prompt:
        style = self._style_for(context)
        if context.doc_to_text:
            return prompts.verbatim_prompt(context.doc_to_text(self.doc(item)), style, item.question.system)
        return prompts.prompt(item.question, style)

    def doc(self, item: CustomItem) -> Mapping[str, Any]:
        question = item.question
        return {
            "instruction": question.instruction,
            "input": question.input,
            "output": item.reference,
            "system": question.system,
            "category": ", ".join(item.categories),
        }

    def _style_for(self, context: RunContext) -> PromptStyle:
        return self.spec.options.style or ("chat" if context.chat_requested or context.chat_api else "alpaca")
