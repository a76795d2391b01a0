"""Which tokens go into the next step. No tensors here, and nothing that could differ between ranks."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lm_eval_ext.models.engine.prefix_cache import NO_SLOTS, PrefixCache
from lm_eval_ext.models.engine.prompt import KEY_BYTES_PER_TOKEN
from lm_eval_ext.models.engine.sequence import Chunk, Sequence

# Slots taken ahead for a reply, and left spare for each running job when another is let in.
LOOKAHEAD_SLOTS = 32


@dataclass(frozen=True)
class StepLimits:
    """What one step may hold."""

    max_tokens: int
    max_logits: int
    max_seqs: int
    # What a step costs before its first token, counted in tokens.
    overhead: int
    # Where set, replies advance in steps of their own, of at most this many tokens.
    max_decode_tokens: int | None = None

    def halved(self) -> "StepLimits":
        tokens, num_logits, seqs = (max(count // 2, 1) for count in (self.max_tokens, self.max_logits, self.max_seqs))
        return StepLimits(
            tokens, num_logits, seqs, self.overhead, self.max_decode_tokens and max(self.max_decode_tokens // 2, 1)
        )


class Scheduler:
    """Continuous batching, first come first served.

    A job may share slots that an earlier run of the same step fills: each layer writes before it attends.
    """

    def __init__(self, seqs: Iterable[Sequence], prefix_cache: PrefixCache, limits: StepLimits) -> None:
        self.waiting = deque(seqs)
        self.running: list[Sequence] = []
        self._prefix_cache = prefix_cache
        self._limits = limits
        self._chunks: list[Chunk] = []
        self._tokens_left = self._logits_left = 0

    def schedule(self) -> list[Chunk]:
        limits = self._limits
        self._allocate_or_preempt()
        self._chunks, self._tokens_left, self._logits_left = [], limits.max_tokens, limits.max_logits
        decoding = [seq for seq in self.running if seq.num_computed >= seq.prompt_length]
        prefilling = [seq for seq in self.running if seq.num_computed < seq.prompt_length]
        if limits.max_decode_tokens is None:
            self._schedule_running(decoding)
        self._schedule_running(prefilling)
        # A step of prompts alone is worth its cost only once several seats are free.
        if limits.max_decode_tokens is None or prefilling or 4 * len(self.running) <= 3 * limits.max_seqs:
            self._admit_waiting()
        if limits.max_decode_tokens and not self._chunks:
            self._tokens_left = limits.max_decode_tokens
            self._schedule_running(decoding)
        return self._chunks

    def postprocess(self, chunks: list[Chunk]) -> list[Sequence]:
        """Take note of a step whose logits have been read, and return the jobs that it finished."""
        for chunk in chunks:
            seq = chunk.seq
            kept = seq.tokens[chunk.start : chunk.end]
            wrong = np.flatnonzero(kept != chunk.tokens[: len(kept)])
            seq.num_computed = min(chunk.start + int(wrong[0] if len(wrong) else len(kept)), seq.logits_start)
        finished = [seq for seq in self.running if seq.finished]
        for seq in finished:
            self._free(seq)
        return finished

    def _schedule_running(self, seqs: list[Sequence]) -> None:
        share = min(self._tokens_left, self._logits_left) // max(len(seqs), 1)
        for seq in seqs:
            if self._tokens_left and self._logits_left:
                self._schedule_chunk(seq, max(share - 1, 0))

    def _schedule_chunk(self, seq: Sequence, max_draft_tokens: int) -> None:
        start = seq.num_computed
        logits_start = max(seq.logits_start, start)
        end = min(start + self._tokens_left, logits_start + self._logits_left, len(seq.slots))
        tokens = seq.tokens[start:end]
        if start < seq.prompt_length:
            known = start + len(tokens)
            self._prefix_cache.insert(seq.key[: known * KEY_BYTES_PER_TOKEN], seq.slots[:known])
        elif (limit := min(end - len(seq.tokens), max_draft_tokens)) > 0:
            # A right guess saves the token and, about one time in four, its share of a step: the slowest reply
            # sets the number of steps.
            min_acceptance = 1 / (1.1 + self._limits.overhead / len(self.running) / 4)
            tokens = np.concatenate([tokens, seq.propose_draft(limit, min_acceptance)])
        chunk = Chunk(seq, start, tokens, max(start + len(tokens) - logits_start, 0))
        self._chunks.append(chunk)
        self._tokens_left -= len(tokens)
        self._logits_left -= chunk.num_logits

    def _admit_waiting(self) -> None:
        while self.waiting and self._tokens_left and self._logits_left and len(self.running) < self._limits.max_seqs:
            seq = self.waiting[0]
            seq.start()
            if seq.finished:  # Its grammar left no choice.
                self.running.append(self.waiting.popleft())
                continue
            shared = self._prefix_cache.match(seq.key)[: seq.logits_start]
            num_new = len(seq.tokens) - len(shared) + min(seq.remaining_tokens, LOOKAHEAD_SLOTS)
            margin = sum(min(other.remaining_tokens, LOOKAHEAD_SLOTS) for other in self.running)
            if (slots := self._prefix_cache.allocate(shared, num_new, margin)) is None:
                return
            seq.slots, seq.num_computed = slots, len(shared)
            self.running.append(self.waiting.popleft())
            self._schedule_chunk(seq, 0)

    def _allocate_or_preempt(self) -> None:
        """Give each reply slots to grow into. When there are none, the youngest jobs wait again."""
        for seq in list(self.running):
            while len(seq.slots) and len(seq.slots) < len(seq.tokens) + min(seq.remaining_tokens, LOOKAHEAD_SLOTS // 2):
                more = self._prefix_cache.allocate(
                    NO_SLOTS, len(seq.tokens) + min(seq.remaining_tokens, LOOKAHEAD_SLOTS) - len(seq.slots)
                )
                if more is None:
                    self.waiting.appendleft(self.running[-1])
                    self._free(self.running[-1])
                else:
                    seq.slots = np.concatenate([seq.slots, more])

    def _free(self, seq: Sequence) -> None:
        if seq.num_computed:
            self._prefix_cache.insert(seq.key[: seq.num_computed * KEY_BYTES_PER_TOKEN], seq.slots[: seq.num_computed])
        self._prefix_cache.release(seq.slots)
        seq.slots = NO_SLOTS
        self.running.remove(seq)
