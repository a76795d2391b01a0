"""Decides which tokens go into the next step. It holds no tensors, and decides alike on every rank."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lm_eval_ext.models.engine.prefix_cache import NO_SLOTS, PrefixCache
from lm_eval_ext.models.engine.prompt import KEY_BYTES_PER_TOKEN
from lm_eval_ext.models.engine.sequence import Chunk, Sequence

# A decoding sequence is given this many slots ahead of need. Admitting a new sequence leaves as many available for each
# running one.
LOOKAHEAD_SLOTS = 32


@dataclass(frozen=True)
class StepLimits:
    """The most that one step may hold."""

    max_tokens: int
    max_logits: int
    max_seqs: int
    # The fixed cost of a step, expressed as the number of tokens that take as long.
    overhead: int
    # If this is set, prefill and decode take separate steps, and a decode step has at most this many tokens.
    max_decode_tokens: int | None = None

    def halved(self) -> "StepLimits":
        tokens, logits, seqs = (max(count // 2, 1) for count in (self.max_tokens, self.max_logits, self.max_seqs))
        return StepLimits(
            tokens, logits, seqs, self.overhead, self.max_decode_tokens and max(self.max_decode_tokens // 2, 1)
        )


class Scheduler:
    """Schedules continuous batching with chunked prefill, first come first served.

    A sequence may share slots that an earlier chunk of the same step fills, because each layer writes all its keys and
    values before it attends.
    """

    def __init__(self, seqs: Iterable[Sequence], prefix_cache: PrefixCache, limits: StepLimits) -> None:
        self.waiting = deque(seqs)
        self.running: list[Sequence] = []
        self._prefix_cache = prefix_cache
        self._limits = limits
        self._chunks: list[Chunk] = []
        self._tokens_left = self._logits_left = 0

    def add(self, seqs: list[Sequence]) -> None:
        """Queues further sequences ahead of those that wait."""
        self.waiting.extendleft(reversed(seqs))

    def schedule(self) -> list[Chunk]:
        """Returns the chunks of the next step: those of running sequences first, then those of newly admitted ones."""
        limits = self._limits
        self._allocate_or_preempt()
        self._chunks, self._tokens_left, self._logits_left = [], limits.max_tokens, limits.max_logits
        decoding = [seq for seq in self.running if seq.num_computed >= seq.prompt_length]
        prefilling = [seq for seq in self.running if seq.num_computed < seq.prompt_length]
        if limits.max_decode_tokens is None:
            self._schedule_running(decoding)
        self._schedule_running(prefilling)
        # A step that only prefills is worth its cost once a quarter of the batch is free.
        if limits.max_decode_tokens is None or prefilling or 4 * len(self.running) <= 3 * limits.max_seqs:
            self._admit_waiting()
        if limits.max_decode_tokens and not self._chunks:
            self._tokens_left = limits.max_decode_tokens
            self._schedule_running(decoding)
        return self._chunks

    def postprocess(self, chunks: list[Chunk]) -> list[Sequence]:
        """Advances each sequence past the tokens that the step got right, then frees and returns the finished ones."""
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
        """Schedules a chunk for each sequence that fits. They share what is left of the step for draft tokens."""
        share = min(self._tokens_left, self._logits_left) // max(len(seqs), 1)
        for seq in seqs:
            if self._tokens_left and self._logits_left:
                self._schedule_chunk(seq, max(share - 1, 0))

    def _schedule_chunk(self, seq: Sequence, max_draft_tokens: int) -> None:
        """Adds a sequence's next tokens to the step: part of its prompt, or its newest tokens and a draft."""
        start = seq.num_computed
        logits_start = max(seq.logits_start, start)
        end = min(start + self._tokens_left, logits_start + self._logits_left, len(seq.slots))
        tokens = seq.tokens[start:end]
        if start < seq.prompt_length:
            known = start + len(tokens)
            self._prefix_cache.insert(seq.key[: known * KEY_BYTES_PER_TOKEN], seq.slots[:known])
        elif (limit := min(end - len(seq.tokens), max_draft_tokens)) > 0:
            # An accepted draft token saves its own cost. About one time in four it also saves its share of a step's
            # overhead, since only the slowest reply sets the number of steps.
            min_acceptance = 1 / (1.1 + self._limits.overhead / len(self.running) / 4)
            tokens = np.concatenate([tokens, seq.propose_draft(limit, min_acceptance)])
        chunk = Chunk(seq, start, tokens, max(start + len(tokens) - logits_start, 0))
        self._chunks.append(chunk)
        self._tokens_left -= len(tokens)
        self._logits_left -= chunk.num_logits

    def _admit_waiting(self) -> None:
        """Starts waiting sequences, each after its longest cached prefix, while the step and the KV cache have room."""
        while self.waiting and self._tokens_left and self._logits_left and len(self.running) < self._limits.max_seqs:
            seq = self.waiting[0]
            seq.start()
            if seq.finished:  # Its grammar forced the whole reply.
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
        """Gives each decoding sequence slots to grow into. If there are none, the newest sequences are preempted."""
        for seq in list(self.running):
            while len(seq.slots) and len(seq.slots) < len(seq.tokens) + min(seq.remaining_tokens, LOOKAHEAD_SLOTS // 2):
                more = self._prefix_cache.allocate(
                    NO_SLOTS, len(seq.tokens) + min(seq.remaining_tokens, LOOKAHEAD_SLOTS) - len(seq.slots)
                )
                if more is None:
                    self._preempt(self.running[-1])
                else:
                    seq.slots = np.concatenate([seq.slots, more])

    def _preempt(self, seq: Sequence) -> None:
        """Sends a sequence back to the front of the queue. It resumes from whatever is still cached of it then."""
        self.waiting.appendleft(seq)
        self._free(seq)

    def _free(self, seq: Sequence) -> None:
        """Takes a sequence out of the batch. What it has computed stays in the prefix cache."""
        if seq.num_computed:
            self._prefix_cache.insert(seq.key[: seq.num_computed * KEY_BYTES_PER_TOKEN], seq.slots[: seq.num_computed])
        self._prefix_cache.release(seq.slots)
        seq.slots = NO_SLOTS
        self.running.remove(seq)
