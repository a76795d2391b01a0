"""Builds the prompts for the tested model. No function here receives the reference answer."""

from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from lm_eval_ext.api import Prompt
from lm_eval_ext.benchmarks.custom.options import PromptStyle
from lm_eval_ext.benchmarks.custom.questions import CustomQuestion
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.wording import Literals

# The opening paragraph of a question without an input, and that of a question with one.
OWN_OPENINGS = (
    "A task is set out below. Carry it out in the response.\n\n",
    "A task is set out below, with the input that it applies to. Carry it out in the response.\n\n",
)
# The SHA-256 of the same two paragraphs in LitGPT's source.
LITGPT_OPENINGS = (
    "ed91c061575918314bf9c49b1fb1c3a375988833ddd2ad087dfe76ef7755d62b",
    "ba79b4d1bffad5f75dad0dbaf097c61671139b2751c95eec956590b94890f1cf",
)


@cache
def litgpt_openings() -> tuple[str, ...]:
    """Returns the opening paragraphs that LitGPT fine-tunes with, read from its installed source."""
    spec = find_spec("litgpt")
    literals = Literals(Path(spec.origin).with_name("prompts.py")) if spec and spec.origin else Literals()
    if not all(key in literals for key in LITGPT_OPENINGS):
        raise InputError(
            "The style 'litgpt' reads its wording from LitGPT 0.5.13. Run: pip install --no-deps litgpt==0.5.13"
        )
    return tuple(literals[key] for key in LITGPT_OPENINGS)


def prompt(question: CustomQuestion, style: PromptStyle) -> Prompt:
    """Returns the question as one user turn, or in the Alpaca layout."""
    if style == "chat":
        return verbatim_prompt(question.text, style, question.system)
    opening = (litgpt_openings() if style == "litgpt" else OWN_OPENINGS)[bool(question.input)]
    given = f"### Input:\n{question.input}\n\n" if question.input else ""
    text = f"{opening}### Instruction:\n{question.instruction}\n\n{given}### Response:\n"
    # A base model goes on to set itself another task, with or without the opening.
    return replace(verbatim_prompt(text, style, question.system), stop=["### Instruction:", f"\n\n{opening[:23]}"])


def verbatim_prompt(text: str, style: PromptStyle, system: str) -> Prompt:
    """Returns a prompt that adds no wording to the text. In the style `chat` the text is one user turn."""
    if style != "chat":
        return Prompt(f"{system}\n\n{text}" if system else text)
    opening = [{"role": "system", "content": system}] if system else []
    return Prompt([*opening, {"role": "user", "content": text}])
