"""Which tokens go into the next step. No tensors here, and nothing that could differ between ranks."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lm_eval_ext.models.engine.job import Job, Run
from lm_eval_ext.models.engine.prefixes import NO_SLOTS, Prefixes
from lm_eval_ext.models.engine.prompt import WIDTH

# Slots taken ahead for a reply, and left spare for each running job when another is let in.
STRIDE = 32


@dataclass(frozen=True)
class Limits:
    """What one step may hold."""

    tokens: int
    reads: int
    jobs: int
    # What a step costs before its first token, counted in tokens.
    overhead: int
    # Where set, replies advance in steps of their own, of at most this many tokens.
    reply_tokens: int | None = None

    def halved(self) -> "Limits":
        tokens, reads, jobs = (max(count // 2, 1) for count in (self.tokens, self.reads, self.jobs))
        return Limits(tokens, reads, jobs, self.overhead, self.reply_tokens and max(self.reply_tokens // 2, 1))


class Scheduler:
    """Continuous batching, first come first served.

    A job may share slots that an earlier run of the same step fills: each layer writes before it attends.
    """

    def __init__(self, jobs: Iterable[Job], prefixes: Prefixes, limits: Limits) -> None:
        self.waiting = deque(jobs)
        self.running: list[Job] = []
        self._prefixes = prefixes
        self._limits = limits
        self._runs: list[Run] = []
        self._tokens_left = self._reads_left = 0

    def plan(self) -> list[Run]:
        limits = self._limits
        self._make_room()
        self._runs, self._tokens_left, self._reads_left = [], limits.tokens, limits.reads
        replying = [job for job in self.running if job.computed >= job.prompt_length]
        reading = [job for job in self.running if job.computed < job.prompt_length]
        if limits.reply_tokens is None:
            self._advance(replying)
        self._advance(reading)
        # A step of prompts alone is worth its cost only once several seats are free.
        if limits.reply_tokens is None or reading or 4 * len(self.running) <= 3 * limits.jobs:
            self._admit()
        if limits.reply_tokens and not self._runs:
            self._tokens_left = limits.reply_tokens
            self._advance(replying)
        return self._runs

    def settle(self, runs: list[Run]) -> list[Job]:
        """Take note of a step whose logits have been read, and return the jobs that it finished."""
        for run in runs:
            job = run.job
            kept = job.tokens[run.start : run.end]
            wrong = np.flatnonzero(kept != run.tokens[: len(kept)])
            job.computed = min(run.start + int(wrong[0] if len(wrong) else len(kept)), job.first_read)
        finished = [job for job in self.running if job.finished]
        for job in finished:
            self._retire(job)
        return finished

    def _advance(self, jobs: list[Job]) -> None:
        share = min(self._tokens_left, self._reads_left) // max(len(jobs), 1)
        for job in jobs:
            if self._tokens_left and self._reads_left:
                self._add(job, max(share - 1, 0))

    def _add(self, job: Job, draft_limit: int) -> None:
        start = job.computed
        first_read = max(job.first_read, start)
        end = min(start + self._tokens_left, first_read + self._reads_left, len(job.slots))
        tokens = job.tokens[start:end]
        if start < job.prompt_length:
            known = start + len(tokens)
            self._prefixes.remember(job.key[: known * WIDTH], job.slots[:known])
        elif (limit := min(end - len(job.tokens), draft_limit)) > 0:
            # A right guess saves the token and, about one time in four, its share of a step: the slowest reply
            # sets the number of steps.
            worthwhile = 1 / (1.1 + self._limits.overhead / len(self.running) / 4)
            tokens = np.concatenate([tokens, job.draft(limit, worthwhile)])
        run = Run(job, start, tokens, max(start + len(tokens) - first_read, 0))
        self._runs.append(run)
        self._tokens_left -= len(tokens)
        self._reads_left -= run.reads

    def _admit(self) -> None:
        while self.waiting and self._tokens_left and self._reads_left and len(self.running) < self._limits.jobs:
            job = self.waiting[0]
            job.start()
            if job.finished:  # Its grammar left no choice.
                self.running.append(self.waiting.popleft())
                continue
            shared = self._prefixes.match(job.key)[: job.first_read]
            fresh = len(job.tokens) - len(shared) + min(job.room, STRIDE)
            margin = sum(min(other.room, STRIDE) for other in self.running)
            if (slots := self._prefixes.hold(shared, fresh, margin)) is None:
                return
            job.slots, job.computed = slots, len(shared)
            self.running.append(self.waiting.popleft())
            self._add(job, 0)

    def _make_room(self) -> None:
        """Give each reply slots to grow into. When there are none, the youngest jobs wait again."""
        for job in list(self.running):
            while len(job.slots) and len(job.slots) < len(job.tokens) + min(job.room, STRIDE // 2):
                more = self._prefixes.hold(NO_SLOTS, len(job.tokens) + min(job.room, STRIDE) - len(job.slots))
                if more is None:
                    self.waiting.appendleft(self.running[-1])
                    self._retire(self.running[-1])
                else:
                    job.slots = np.concatenate([job.slots, more])

    def _retire(self, job: Job) -> None:
        if job.computed:
            self._prefixes.remember(job.key[: job.computed * WIDTH], job.slots[: job.computed])
        self._prefixes.release(job.slots)
        job.slots = NO_SLOTS
        self.running.remove(job)
