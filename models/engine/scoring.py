"""Computes the log-likelihoods of given continuations. These requests need prefill only."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.engine.model_runner import to_device
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.engine.sequence import Chunk, Sequence


@dataclass
class Continuation:
    """The tokens that request number `index` scores. The last positions of its sequence predict them."""

    index: int
    tokens: list[int]
    logprob: float = 0.0
    is_greedy: bool = True


class ScoringSequence(Sequence):
    """One input with all the continuations that share it, such as choices that differ only in their last token."""

    def __init__(self, prompt: TokenPrompt) -> None:
        super().__init__(prompt, len(prompt.tokens))
        self.continuations: list[Continuation] = []


def scoring_sequences(pairs: Iterable[tuple[TokenPrompt, list[int]]], max_length: int) -> list[ScoringSequence]:
    """Returns a sequence for each distinct input. As in `hf`, an input that is too long loses its beginning."""
    seqs: dict[bytes, ScoringSequence] = {}
    num_truncated = 0
    for index, (context, tokens) in enumerate(pairs):
        if not 0 < len(tokens) <= max_length:
            raise InputError(f"A continuation has {len(tokens)} tokens. It needs from 1 to max_length, {max_length}.")
        if not len(context.tokens):
            raise InputError("A context has no tokens, as it is only white space. Leave it empty instead.")
        num_truncated += len(context.tokens) + len(tokens) - 1 > max_length
        seq = ScoringSequence(TokenPrompt([*context.tokens, *tokens][:-1], context.images).truncate_left(max_length))
        seq = seqs.setdefault(seq.key, seq)
        seq.logits_start = min(seq.logits_start, len(seq.tokens) - len(tokens))
        seq.continuations.append(Continuation(index, tokens))
    if num_truncated:
        log.warning(f"{num_truncated} contexts lost their beginning, to fit max_length, {max_length}.")
    return list(seqs.values())


def accumulate_logprobs(chunks: list[Chunk], logits: Tensor) -> tuple[Tensor, Callable[[np.ndarray], None]]:
    """The `LogitsConsumer` that adds a step's log-probabilities to the continuations that its chunks predict."""
    wanted: list[tuple[Continuation, int, int]] = []
    row = 0
    for chunk in chunks:
        row += chunk.num_logits
        for continuation in cast(ScoringSequence, chunk.seq).continuations:
            first = len(chunk.seq.tokens) - len(continuation.tokens)
            for position in range(max(first, chunk.end - chunk.num_logits), chunk.end):
                wanted.append((continuation, row - chunk.end + position, continuation.tokens[position - first]))
    # The index is padded to a power of four, so that a device that compiles each shape sees few of them.
    index = np.zeros((2, max(4 ** -(-len(wanted).bit_length() // 2), 1024)), np.int64)
    index[:, : len(wanted)] = np.array([it[1:] for it in wanted], np.int64).reshape(-1, 2).T
    rows, tokens = to_device(index, logits.device)
    # The softmax runs on parts that fit a processor's cache. `logsumexp` would round differently from `hf`, and the
    # difference adds up over a long text.
    parts = logits.split(16 if logits.is_cpu else 512)
    top_logprobs = torch.cat([part.log_softmax(-1, dtype=torch.float32).amax(-1) for part in parts])
    top_logits, top_tokens = logits.max(-1)
    logprobs = logits[rows, tokens].float() - top_logits[rows].float() + top_logprobs[rows]

    def apply(values: np.ndarray) -> None:
        for (continuation, _, _), logprob, is_greedy in zip(wanted, *values.reshape(2, -1).tolist(), strict=False):
            continuation.logprob += logprob
            continuation.is_greedy &= bool(is_greedy)
        for chunk in chunks:
            chunk.seq.logits_start = max(chunk.seq.logits_start, chunk.end)
            chunk.seq.finished = chunk.end == len(chunk.seq.tokens)

    return torch.cat([logprobs, (top_tokens[rows] == tokens).float()]), apply
