"""Decides which tokens go into the next step. It holds no tensors, and decides alike on every rank."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from lm_eval_ext.models.engine.prefix_cache import NO_SLOTS, PrefixCache
from lm_eval_ext.models.engine.prompt import KEY_BYTES_PER_TOKEN
from lm_eval_ext.models.engine.sequence import Chunk, Sequence

# A decoding sequence is given this many slots ahead of need. Admitting a new sequence leaves as many available for each
# running one.
LOOKAHEAD_SLOTS = 32
# Once dialogues are running, a new one starts only if it leaves this share of the KV cache for their later turns.
DIALOGUE_RESERVE = 0.3


@dataclass(frozen=True)
class StepLimits:
    """The most that one step may hold."""

    max_tokens: int
    max_logits: int
    max_seqs: int
    # The fixed cost of a step, expressed as the number of tokens that take as long.
    overhead: int
    # The keys that a step's tokens attend to, summed over the tokens.
    max_scores: int = 1 << 25
    # The scores of each head that block-sparse attention computes in one call. This bounds its working memory.
    max_call_scores: int = 1 << 18
    # From this many running sequences, the next step is planned while the device runs this one, and nothing is drafted.
    plan_ahead_seqs: float = float("inf")

    def halved(self) -> "StepLimits":
        names = ("max_tokens", "max_logits", "max_seqs", "max_scores", "max_call_scores")
        return replace(self, **{name: max(getattr(self, name) // 2, 1) for name in names})


class Scheduler:
    """Schedules continuous batching with chunked prefill, first come first served.

    A sequence may share slots that an earlier chunk of the same step fills, because each layer writes all its keys and
    values before it attends.
    """

    def __init__(self, seqs: Iterable[Sequence], prefix_cache: PrefixCache, limits: StepLimits) -> None:
        self.running: list[Sequence] = []
        self._waiting = deque(seqs)
        self._urgent: deque[Sequence] = deque()  # These were added or preempted, and go before the waiting ones.
        self._prefix_cache, self._limits = prefix_cache, limits
        self._reserve = 0.0
        self._chunks: list[Chunk] = []
        self._tokens_left = self._logits_left = self._scores_left = 0

    @property
    def has_work(self) -> bool:
        return bool(self.running or self._urgent or self._waiting)

    def add(self, seqs: list[Sequence]) -> None:
        """Queues further sequences, such as the next turns of dialogues, ahead of those that have not started."""
        self._urgent += seqs
        self._reserve = DIALOGUE_RESERVE

    def schedule(self) -> list[Chunk]:
        """Returns the chunks of the next step: those of running sequences first, then those of newly admitted ones."""
        for seq in list(self.running):
            while len(seq.slots) and not self._allocate_lookahead(seq):
                self._preempt(self.running[-1])
        return self._schedule({})

    def schedule_ahead(self, in_flight: list[Chunk]) -> list[Chunk]:
        """Returns the chunks of the step after the one that is running, or none if they must wait for its result.

        It assumes that each decoding sequence gains one token and goes on. That token is not known yet, so its chunk
        holds `~row`, where `row` is the row of the running step's logits that decides it.
        """
        if len(self.running) < self._limits.plan_ahead_seqs or any(chunk.num_draft for chunk in in_flight):
            return []
        if not all(map(self._allocate_lookahead, self.running)):
            return []
        pending, row = {}, 0
        for chunk in in_flight:
            row += chunk.num_logits
            chunk.seq.num_computed, pending[chunk.seq] = chunk.end, ~(row - 1)
        return self._schedule(pending)

    def postprocess(self, chunks: list[Chunk]) -> list[Sequence]:
        """Advances each sequence past the tokens that the step got right, then frees and returns the finished ones."""
        for chunk in chunks:
            chunk.seq.num_computed = min(chunk.confirmed_end(), chunk.seq.logits_start)
        finished = [seq for seq in self.running if seq.finished]
        if finished:
            self.running = [seq for seq in self.running if not seq.finished]
        for seq in finished:
            self._free(seq)
        return finished

    def _schedule(self, pending: dict[Sequence, int]) -> list[Chunk]:
        limits, self._chunks = self._limits, []
        self._tokens_left, self._logits_left = limits.max_tokens, limits.max_logits
        self._scores_left = limits.max_scores
        decoding = [seq for seq in self.running if seq.num_computed >= seq.prompt_length]
        prefilling = [seq for seq in self.running if seq.num_computed < seq.prompt_length]
        # The decoding sequences share the step's spare rows for their drafts.
        share = min(limits.max_tokens, limits.max_logits) // max(len(decoding), 1)
        max_draft_tokens = max(share - 1, 0) if len(self.running) < limits.plan_ahead_seqs else 0
        for seq in (*decoding, *prefilling):
            if not self._has_room():
                break
            if seq.num_computed < len(seq.tokens):
                self._schedule_chunk(seq, max_draft_tokens)
            elif seq.remaining_tokens > 1:
                self._append(Chunk(seq, seq.num_computed, np.array([pending[seq]], np.int32), 1))
        self._admit_waiting()
        return self._chunks

    def _has_room(self) -> bool:
        return self._tokens_left > 0 and self._logits_left > 0 and self._scores_left > 0

    def _schedule_chunk(self, seq: Sequence, max_draft_tokens: int) -> None:
        """Adds a sequence's next tokens to the step: part of its prompt, or its newest tokens and a draft."""
        start = seq.num_computed
        logits_start = max(seq.logits_start, start)
        end = min(start + self._tokens_left, logits_start + self._logits_left, len(seq.slots))
        end = min(end, start + max(self._scores_left // end, 1))
        tokens, draft = seq.tokens[start:end], seq.tokens[:0]
        if start < seq.prompt_length:
            known = start + len(tokens)
            self._prefix_cache.insert(seq.key[: known * KEY_BYTES_PER_TOKEN], seq.slots[:known])
        elif (limit := min(end - len(seq.tokens), max_draft_tokens)) > 0:
            # An accepted draft token saves its own cost. About one time in four it also saves its share of a step's
            # overhead, since only the slowest reply sets the number of steps.
            min_acceptance = 1 / (1.1 + self._limits.overhead / len(self.running) / 4)
            draft = seq.propose_draft(limit, min_acceptance)
            tokens = np.concatenate([tokens, draft])
        self._append(Chunk(seq, start, tokens, max(start + len(tokens) - logits_start, 0), len(draft)))

    def _append(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)
        self._tokens_left -= len(chunk.tokens)
        self._logits_left -= chunk.num_logits
        self._scores_left -= len(chunk.tokens) * chunk.end

    def _admit_waiting(self) -> None:
        """Starts queued sequences, each after its longest cached prefix, while the step and the KV cache have room."""
        cache = self._prefix_cache
        margin = sum(min(other.remaining_tokens, LOOKAHEAD_SLOTS) for other in self.running)
        while (queue := self._urgent or self._waiting) and self._has_room():
            if len(self.running) >= self._limits.max_seqs:
                return
            seq = queue[0]
            seq.start()
            if seq.finished:  # Its grammar forced the whole reply.
                self.running.append(queue.popleft())
                continue
            shared = cache.match(seq.key)[: seq.logits_start]
            lookahead = min(seq.remaining_tokens, LOOKAHEAD_SLOTS)
            # A next turn may use the reserve, since what only the prefix cache holds of it would be lost by waiting.
            continues = queue is self._urgent and cache.count_idle(shared) > 0
            reserve = 0 if continues or not self.running else int(self._reserve * cache.size)
            slots = cache.allocate(shared, len(seq.tokens) - len(shared) + lookahead, margin + reserve)
            if slots is not None:
                seq.slots, seq.num_computed, margin = slots, len(shared), margin + lookahead
                self.running.append(queue.popleft())
                self._schedule_chunk(seq, 0)
            elif queue is self._urgent and reserve:
                self._waiting.appendleft(queue.popleft())
            else:
                return

    def _allocate_lookahead(self, seq: Sequence) -> bool:
        """Gives a sequence slots to grow into, and returns whether it has enough."""
        if len(seq.slots) >= len(seq.tokens) + min(seq.remaining_tokens, LOOKAHEAD_SLOTS // 2):
            return True
        wanted = len(seq.tokens) + min(seq.remaining_tokens, LOOKAHEAD_SLOTS)
        if (more := self._prefix_cache.allocate(NO_SLOTS, wanted - len(seq.slots))) is not None:
            seq.slots = np.concatenate([seq.slots, more])
        return more is not None

    def _preempt(self, seq: Sequence) -> None:
        """Sends a sequence back to the front of the queue. It resumes from whatever is still cached of it then."""
        self.running.remove(seq)
        self._urgent.appendleft(seq)
        self._free(seq)

    def _free(self, seq: Sequence) -> None:
        """Takes a sequence's slots back. What it has computed stays in the prefix cache."""
        if seq.num_computed:
            self._prefix_cache.insert(seq.key[: seq.num_computed * KEY_BYTES_PER_TOKEN], seq.slots[: seq.num_computed])
        self._prefix_cache.release(seq.slots)
        seq.slots = NO_SLOTS
