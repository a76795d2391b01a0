"""The check at start-up: a small prefix tree through the engine, against the model's plain forward pass."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lm_eval_ext.models.engine.core import Engine, Tally
from lm_eval_ext.models.engine.job import Job, Run
from lm_eval_ext.models.engine.prompt import Prompt
from lm_eval_ext.models.engine.survey import Unsupported

TEXT = "The ferry left the harbour at dawn, and by noon the passengers could see the hills of the island ahead."
LENGTH = 12


def verify(engine: Engine, tokens: Sequence[int], tolerance: float | None = None) -> None:
    """Raise `Unsupported` unless a sequence gives its own logits when it is packed behind another and resumed."""
    tokens = list(tokens[: int(min(LENGTH, engine.reach))])
    third = len(tokens) // 3
    rows: list[Tensor] = []

    def read(runs: list[Run], logits: Tensor) -> None:
        for run in runs:
            run.job.first_read = max(run.job.first_read, run.end)
            run.job.finished = run.end == len(run.job.tokens)
        if count := sum(run.reads for run in runs):
            rows.append(logits.to("cpu", torch.float32, copy=True)[:count])

    # The stranger shares the first third, and is run in one step with the second. That step has padding.
    stranger = Job(Prompt(tokens[:third] + tokens[::-1][: 2 * third + 1]), 3 * third + 1, room=1)
    engine.run([stranger, Job(Prompt(tokens[: 2 * third]), third)], read, lambda finished: None)
    # The last third comes later, and reads its prefix together with a sibling, as replies do.
    sibling = Job(Prompt(tokens[: 2 * third] + tokens[:1]), 2 * third + 1)
    engine.run([sibling, Job(Prompt(tokens), 2 * third)], read, lambda finished: None)
    engine.forget()
    engine.tally = Tally()

    with engine.precision():
        plain = engine.model(torch.tensor([tokens], device=engine.device)).logits[0].cpu()[third:]
    expected, found = (logits - logits.mean(-1, keepdim=True) for logits in (plain.float(), torch.cat(rows)))
    errors = (found - expected).norm(dim=-1) / expected.norm(dim=-1)
    # Rounding can send a token to another expert, so single rows prove nothing below float32.
    tolerance = tolerance or _tolerance(engine.model, plain.dtype)
    error = float(errors.max() if tolerance < 0.01 else errors.mean())
    if not error <= tolerance:
        raise Unsupported(f"its logits differ by {error:.1%} when requests are packed")


def _tolerance(model: torch.nn.Module, dtype: torch.dtype) -> float:
    weights = list(model.parameters())
    if any(it.element_size() == 1 or type(it.data) is not Tensor for it in weights):
        return 0.4  # Quantized activations turn a difference in the last bit into a whole step.
    return 2e-3 if dtype == torch.float32 and all(it.element_size() >= 4 for it in weights) else 0.12
