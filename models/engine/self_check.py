"""The self-check at start-up: it compares a few packed sequences with the model's plain forward pass."""

from collections.abc import Callable
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine.acceleration import USES_BEFORE_CAPTURE, Acceleration
from lm_eval_ext.models.engine.core import Engine
from lm_eval_ext.models.engine.inspect_model import UnsupportedModel, check_far_positions
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.engine.sequence import Chunk, Sequence
from lm_eval_ext.models.engine.static_layout import StaticLayout

TEXT = "The ferry left the harbour at dawn, and by noon the passengers could see the hills of the island ahead."
LENGTH = 12
# A step of this many rows has pairs of every shape, so it tries all of a card's kernels.
LONG_STEP = 512


def run(engine: Engine, tokens: list[int], max_length: int, tolerance: float | None = None) -> None:
    """Raises `UnsupportedModel` unless a sequence gives its own logits when it is packed with others and resumed.

    If a card's acceleration is the cause, the engine goes on without that.
    """
    with engine.precision():
        check_far_positions(engine.runner, engine.device, engine.max_exact_length)
    layout, tolerance = engine.layout, tolerance or default_tolerance(engine.model, engine.autocast)
    while True:
        error = _packing_error(engine, tokens, tolerance)
        if isinstance(layout, StaticLayout) and any(engine.ranks.gather(layout.acceleration != Acceleration())):
            rows = int(min(LONG_STEP, max_length, engine.max_exact_length))
            error = np.max([error, step_error(engine, tokens, rows, tolerance)])
        if (error := np.max(engine.ranks.gather(error))) <= tolerance:
            break
        reason = f"its logits differ by {error:.1%} when requests are packed"
        if not (isinstance(layout, StaticLayout) and layout.reduce_acceleration(reason)):
            raise UnsupportedModel(reason)
    if isinstance(layout, StaticLayout):
        if any(engine.ranks.gather(layout.captures)):
            error = np.max(engine.ranks.gather(_replay_error(engine, tokens, tolerance)))
            if not error <= tolerance:
                layout.stop_capturing(f"the logits of a replayed one differ by {error:.1%}")
        # A rank that began a step again by itself would add its first layers' outputs to the other ranks' later ones.
        layout.repeats_failed_steps = not engine.ranks.tensor_parallel


def step_error(engine: Engine, tokens: list[int], rows: int, tolerance: float) -> float:
    """Returns the relative error in the logits of one step of `rows` rows: a prompt, and branches of one token."""
    other, *words = dict.fromkeys(tokens)
    branches = min(rows // 4, 8)
    prompt = list(islice(cycle(words), rows - branches))
    forks = [[*prompt[: (len(prompt) - 1) * (at + 1) // branches], other] for at in range(branches)]
    seqs = [Sequence(TokenPrompt(it), len(it) - 1) for it in (prompt, *forks)]
    found = _engine_logits(engine, seqs)
    engine.reset_prefix_cache()
    compared = [seqs[0], seqs[1 + branches // 2], seqs[-1]]
    expected = torch.cat([_plain_logits(engine, seq) for seq in compared])
    return _error(torch.cat([found[seq] for seq in compared]), expected, tolerance)


def default_tolerance(model: torch.nn.Module, autocast: torch.dtype | None) -> float:
    """Returns the relative error in logits that rounding explains, given the types of the weights."""
    weights = list(model.parameters())
    if any(it.element_size() == 1 or type(it.data) is not Tensor for it in weights):
        return 0.4  # Quantizing activations turns a difference in the last bit into a whole quantization step.
    return 2e-3 if autocast is None and all(it.element_size() >= 4 for it in weights) else 0.12


def _packing_error(engine: Engine, tokens: list[int], tolerance: float) -> float:
    tokens = tokens[: int(min(LENGTH, engine.max_exact_length))]
    third = len(tokens) // 3
    # The neighbour shares the first third of the tokens. It runs in one padded step with the second third.
    neighbour = Sequence(TokenPrompt(tokens[:third] + tokens[::-1][: 2 * third + 1]), 3 * third + 1, max_new_tokens=1)
    first = Sequence(TokenPrompt(tokens[: 2 * third]), third)
    found = _engine_logits(engine, [neighbour, first])
    # The last third runs in a later call, and attends to its cached prefix together with a sibling, as in decoding.
    sibling = Sequence(TokenPrompt(tokens[: 2 * third] + tokens[:1]), 2 * third + 1)
    second = Sequence(TokenPrompt(tokens), 2 * third)
    found |= _engine_logits(engine, [sibling, second])
    engine.reset_prefix_cache()
    return _error(
        torch.cat([found[first], found[second]]), _plain_logits(engine, second, len(tokens) - third), tolerance
    )


def _replay_error(engine: Engine, tokens: list[int], tolerance: float) -> float:
    """Decodes one token after another behind the same prompt, until the step has been captured and then replayed."""
    prompt = tokens[:3]
    _engine_logits(engine, [Sequence(TokenPrompt(prompt), len(prompt) - 1)])
    for token in islice(cycle(dict.fromkeys(tokens)), USES_BEFORE_CAPTURE + 3):
        seq = Sequence(TokenPrompt([*prompt, token]), len(prompt))
        seq.prompt_length = len(prompt)
        found = _engine_logits(engine, [seq])[seq]
    engine.reset_prefix_cache()
    return _error(found, _plain_logits(engine, seq), tolerance)


def _engine_logits(engine: Engine, seqs: list[Sequence]) -> dict[Sequence, Tensor]:
    found = {seq: torch.empty(0) for seq in seqs}

    def collect(chunks: list[Chunk], logits: Tensor) -> tuple[Tensor, Callable[[np.ndarray], None]]:
        def apply(values: np.ndarray) -> None:
            parts = torch.from_numpy(values).view(logits.shape).tensor_split(np.cumsum(counts).tolist())
            for chunk, part in zip(chunks, parts, strict=False):
                found[chunk.seq] = torch.cat([found[chunk.seq], part])
                chunk.seq.logits_start = max(chunk.seq.logits_start, chunk.end)
                chunk.seq.finished = chunk.end == len(chunk.seq.tokens)

        counts = [chunk.num_logits for chunk in chunks]
        return logits.flatten(), apply

    engine.run(seqs, collect, lambda finished: None)
    return found


def _plain_logits(engine: Engine, seq: Sequence, count: int = 1) -> Tensor:
    with engine.precision():
        return engine.model(torch.tensor([seq.tokens.tolist()], device=engine.device)).logits[0, -count:].float().cpu()


def _error(found: Tensor, expected: Tensor, tolerance: float) -> float:
    found, expected = (logits - logits.mean(-1, keepdim=True) for logits in (found, expected))
    errors = (found - expected).norm(dim=-1) / expected.norm(dim=-1)
    # Below float32, rounding can send a token to another expert, so the mean error counts and not the largest.
    return float(errors.max() if tolerance < 0.01 else errors.mean())
