"""The self-check at start-up: it compares a few packed sequences with the model's plain forward pass."""

import torch
from torch import Tensor

from lm_eval_ext.models.engine.core import Engine, Stats
from lm_eval_ext.models.engine.inspect_model import UnsupportedModel
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.engine.sequence import Chunk, Sequence

TEXT = "The ferry left the harbour at dawn, and by noon the passengers could see the hills of the island ahead."
LENGTH = 12


def run(engine: Engine, tokens: list[int], tolerance: float | None = None) -> None:
    """Raises `UnsupportedModel` unless a sequence gives its own logits when it is packed with others and resumed."""
    tokens = tokens[: int(min(LENGTH, engine.max_exact_length))]
    third = len(tokens) // 3
    rows: list[Tensor] = []

    def collect_logits(chunks: list[Chunk], logits: Tensor) -> None:
        for chunk in chunks:
            chunk.seq.logits_start = max(chunk.seq.logits_start, chunk.end)
            chunk.seq.finished = chunk.end == len(chunk.seq.tokens)
        if count := sum(chunk.num_logits for chunk in chunks):
            rows.append(logits.to("cpu", torch.float32, copy=True)[:count])

    # The neighbour shares the first third of the tokens. It runs in one padded step with the second third.
    neighbour = Sequence(TokenPrompt(tokens[:third] + tokens[::-1][: 2 * third + 1]), 3 * third + 1, max_new_tokens=1)
    engine.run([neighbour, Sequence(TokenPrompt(tokens[: 2 * third]), third)], collect_logits, lambda finished: None)
    # The last third runs in a later call, and attends to its cached prefix together with a sibling, as in decoding.
    sibling = Sequence(TokenPrompt(tokens[: 2 * third] + tokens[:1]), 2 * third + 1)
    engine.run([sibling, Sequence(TokenPrompt(tokens), 2 * third)], collect_logits, lambda finished: None)
    engine.reset_prefix_cache()
    engine.stats = Stats()

    with engine.precision():
        reference = engine.model(torch.tensor([tokens], device=engine.device)).logits[0].cpu()[third:]
    expected, found = (logits - logits.mean(-1, keepdim=True) for logits in (reference.float(), torch.cat(rows)))
    errors = (found - expected).norm(dim=-1) / expected.norm(dim=-1)
    # Below float32, rounding can send a token to another expert, so the mean error counts and not the largest.
    tolerance = tolerance or _tolerance(engine.model, reference.dtype)
    error = float(errors.max() if tolerance < 0.01 else errors.mean())
    if not error <= tolerance:
        raise UnsupportedModel(f"its logits differ by {error:.1%} when requests are packed")


def _tolerance(model: torch.nn.Module, dtype: torch.dtype) -> float:
    """Returns the relative error in logits that rounding explains, given the types of the weights."""
    weights = list(model.parameters())
    if any(it.element_size() == 1 or type(it.data) is not Tensor for it in weights):
        return 0.4  # Quantizing activations turns a difference in the last bit into a whole quantization step.
    return 2e-3 if dtype == torch.float32 and all(it.element_size() >= 4 for it in weights) else 0.12
