"""The result of one generation request, whether the engine or transformers' `generate` produced its tokens."""

from dataclasses import dataclass, field
from typing import Any

from lm_eval.models.utils import postprocess_generated_text


@dataclass(frozen=True)
class GenerationResult:
    """`cut_off` says that the token limit ended the reply. `cached_tokens` of the prompt were not computed for it."""

    text: str
    cut_off: bool
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    # The time from the start of the request's first step, or of its batch on `hf`'s path, to its end.
    seconds: float = field(compare=False)


def reply_text(lm: Any, tokens: list[int], stop_strings: list[str]) -> str:
    """Returns the text that `hf` makes of a reply's tokens: without its thinking, and cut at the first stop string."""
    think_end = lm.think_end_token
    if isinstance(think_end, int) and think_end in tokens:
        tokens = tokens[len(tokens) - tokens[::-1].index(think_end) :]
    text = lm.tok_decode(tokens)
    if isinstance(think_end, int):
        text, think_end = text.lstrip(), None
    return postprocess_generated_text(generation=text, stop=stop_strings, think_end_token=think_end)
