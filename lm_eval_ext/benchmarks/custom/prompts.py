"""What is sent to the tested model. Nothing here is given the reference."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from lm_eval_ext.api import Prompt
from lm_eval_ext.benchmarks.custom.options import Style
from lm_eval_ext.benchmarks.custom.questions import Question
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.wording import literals_by_hash

MAX_TOKENS = 1024
# The opening paragraph, without an input and with one.
OWN_OPENINGS = (
    "A task is set out below. Carry it out in the response.\n\n",
    "A task is set out below, with the input that it applies to. Carry it out in the response.\n\n",
)
LITGPT_OPENINGS = (
    "ed91c061575918314bf9c49b1fb1c3a375988833ddd2ad087dfe76ef7755d62b",
    "ba79b4d1bffad5f75dad0dbaf097c61671139b2751c95eec956590b94890f1cf",
)


@cache
def litgpt_openings() -> tuple[str, ...]:
    """The words that LitGPT fine-tunes with, from its installed source."""
    spec = find_spec("litgpt")
    literals = literals_by_hash(Path(spec.origin).with_name("prompts.py")) if spec and spec.origin else {}
    if not all(key in literals for key in LITGPT_OPENINGS):
        raise InputError(
            "The style 'litgpt' reads its wording from LitGPT 0.5.13. Run: pip install --no-deps litgpt==0.5.13"
        )
    return tuple(literals[key] for key in LITGPT_OPENINGS)


def prompt(question: Question, style: Style) -> Prompt:
    if style == "chat":
        return Prompt([{"role": "user", "content": str(question)}], MAX_TOKENS)
    opening = (litgpt_openings() if style == "litgpt" else OWN_OPENINGS)[bool(question.input)]
    given = f"### Input:\n{question.input}\n\n" if question.input else ""
    text = f"{opening}### Instruction:\n{question.instruction}\n\n{given}### Response:\n"
    # A base model goes on to set itself another task, with or without the opening.
    return Prompt(text, MAX_TOKENS, stop=["### Instruction:", f"\n\n{opening[:23]}"])
