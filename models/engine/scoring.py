"""Log-likelihoods of given continuations."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.engine.job import Job, Run
from lm_eval_ext.models.engine.prompt import Prompt


@dataclass
class Continuation:
    """Its tokens are predicted at the last positions of its job."""

    index: int
    tokens: list[int]
    logprob: float = 0.0
    is_greedy: bool = True


class Scoring(Job):
    """Continuations with the same input, such as choices that differ in their last token only."""

    def __init__(self, prompt: Prompt) -> None:
        super().__init__(prompt, len(prompt.tokens))
        self.continuations: list[Continuation] = []


def scoring_jobs(pairs: Iterable[tuple[Prompt, list[int]]], max_length: int) -> list[Scoring]:
    """As in `hf`, input that is too long loses its beginning."""
    jobs: dict[bytes, Scoring] = {}
    cut = 0
    for index, (context, tokens) in enumerate(pairs):
        if not 0 < len(tokens) <= max_length:
            raise InputError(f"A continuation has {len(tokens)} tokens. It needs from 1 to max_length, {max_length}.")
        if not len(context.tokens):
            raise InputError("A context has no tokens, as it is only white space. Leave it empty instead.")
        cut += len(context.tokens) + len(tokens) - 1 > max_length
        job = Scoring(Prompt([*context.tokens, *tokens][:-1], context.inserts).last(max_length))
        job = jobs.setdefault(job.key, job)
        job.first_read = min(job.first_read, len(job.tokens) - len(tokens))
        job.continuations.append(Continuation(index, tokens))
    if cut:
        log.warning(f"{cut} contexts lost their beginning, to fit max_length, {max_length}.")
    return list(jobs.values())


def read_scores(runs: list[Run], logits: Tensor) -> None:
    wanted: list[tuple[Continuation, int, int]] = []
    row = 0
    for run in runs:
        row += run.reads
        for continuation in cast(Scoring, run.job).continuations:
            first = len(run.job.tokens) - len(continuation.tokens)
            for position in range(max(first, run.end - run.reads), run.end):
                wanted.append((continuation, row - run.end + position, continuation.tokens[position - first]))
    # A power of four keeps the shapes few on a device that compiles each.
    index = np.zeros((2, max(4 ** -(-len(wanted).bit_length() // 2), 1024)), np.int64)
    index[:, : len(wanted)] = np.array([it[1:] for it in wanted], np.int64).reshape(-1, 2).T
    rows, tokens = torch.from_numpy(index).to(logits.device)
    # In parts that fit a processor's cache. Not by `logsumexp`: `hf` rounds otherwise, which adds up over a long text.
    parts = logits.split(16 if logits.is_cpu else 512)
    likeliest = torch.cat([part.log_softmax(-1, dtype=torch.float32).amax(-1) for part in parts])
    top, choices = logits.max(-1)
    logprobs = (logits[rows, tokens].float() - top[rows].float() + likeliest[rows]).tolist()
    best = choices.tolist()
    # Jobs change only now that nothing can run out of memory.
    for (continuation, at, token), logprob in zip(wanted, logprobs, strict=False):
        continuation.logprob += logprob
        continuation.is_greedy &= best[at] == token
    for run in runs:
        run.job.first_read = max(run.job.first_read, run.end)
        run.job.finished = run.end == len(run.job.tokens)
