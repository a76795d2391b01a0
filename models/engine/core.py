"""The loop: plan a step, run it, read its logits."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import astuple, dataclass
from functools import partial
from itertools import compress, pairwise
from typing import TypeVar

import torch
from torch import Tensor

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.engine import budget, survey, tree
from lm_eval_ext.models.engine.attention import engine_attention
from lm_eval_ext.models.engine.cpu.layers import prepack
from lm_eval_ext.models.engine.exact import ExactLayout
from lm_eval_ext.models.engine.job import Job, Run
from lm_eval_ext.models.engine.packing import Decoder, forwarding
from lm_eval_ext.models.engine.pool import Pool
from lm_eval_ext.models.engine.prefixes import Prefixes, common_length
from lm_eval_ext.models.engine.ranks import Ranks
from lm_eval_ext.models.engine.scheduler import STRIDE, Scheduler
from lm_eval_ext.models.engine.static import StaticLayout, Wrap

J = TypeVar("J", bound=Job)
# Takes a step's runs and its logits: a row for each read, in order, then padding.
Reader = Callable[[list[Run], Tensor], None]
Report = Callable[[list], None]


@dataclass
class Tally:
    prompt_tokens: int = 0
    computed_prompt_tokens: int = 0
    generated_tokens: int = 0
    steps: int = 0

    def since(self, before: "Tally") -> "Tally":
        return Tally(*(now - then for now, then in zip(astuple(self), astuple(before), strict=True)))


class Engine:
    """`wrap` selects the static layout. `slots` fixes the pool's size, which otherwise follows the device's memory."""

    def __init__(
        self,
        model: torch.nn.Module,
        device: torch.device,
        ranks: Ranks,
        wrap: Wrap | None = None,
        slots: int | None = None,
        autocast: torch.dtype | None = None,
    ) -> None:
        self.model, self.device, self.tally = model, device, Tally()
        self.limits = budget.step_limits(device, static=wrap is not None)
        self._ranks, self._autocast = ranks, autocast
        self._decoder = decoder = Decoder(model)
        with self.precision():
            layers = survey.attention_layers(decoder, device)
        self.reach = survey.reach(model, layers)

        weights = budget.weight_bytes(model)
        spare = budget.spare_bytes(device, weights)
        # Packed weights are a second copy. They may round differently, so either all ranks use them or none.
        packs = all(ranks.gather(device.type == "cpu" and wrap is None and autocast is None and 4 * weights < spare))
        self._forwards = prepack(model) if packs else {}
        self._is_stock = all(it in self._forwards for it in model.modules() if "Linear" in type(it).__name__) and packs
        most = budget.most_slots(device, spare - weights * packs, sum(layer.slot_bytes for layer in layers))
        most = slots or min(ranks.gather(most))
        self._usual_slots = slots or min(most, budget.usual_slots(device, static=wrap is not None))
        self._most_slots, self._is_static = most, wrap is not None

        self._pool, self._prefixes = Pool(layers, device), Prefixes(1)
        self._lay_out = partial(ExactLayout if wrap is None else partial(StaticLayout, wrap=wrap), decoder, self._pool)

    @contextmanager
    def precision(self) -> Iterator[None]:
        with torch.no_grad(), torch.autocast(self.device.type, self._autocast, enabled=self._autocast is not None):
            yield

    def forget(self) -> None:
        self._prefixes = Prefixes(self._prefixes.size)

    def run(self, jobs: Sequence[J], read: Reader, report: Callable[[list[J]], None]) -> None:
        """Run `jobs` to their end. After each step `report` gets those that it finished."""
        waiting, distinct, is_dialogue = self._queue(jobs)
        spoiled: list[Job] = []
        # Inference mode is quicker, but not every quantized or compiled module works under it.
        mode = torch.inference_mode() if self._is_stock else nullcontext()
        with self.precision(), mode, engine_attention(self._decoder), forwarding(self._forwards):
            while waiting := [job for job in waiting if not job.finished]:
                needed = max(len(job.tokens) + job.room for job in waiting) + 1
                try:
                    self._reserve(max(self._wanted_slots(distinct, is_dialogue), needed))
                    if spoiled:
                        log.warning("Some logits are NaN, so their requests run alone. float16 may have overflowed.")
                    for job in spoiled:
                        self._run_alone(job, read, report)
                    spoiled = self._drain([job for job in waiting if not job.finished], read, report)
                    continue
                except BaseException as error:
                    self.forget()  # The step may have stopped between two layers.
                    # A rank that tried again alone would leave the others waiting for ever.
                    if not budget.is_out_of_memory(error) or self._ranks.in_step:
                        raise
                self._shrink(needed)

    def _drain(self, jobs: Sequence[Job], read: Reader, report: Report, accepts_nan: bool = False) -> list[Job]:
        """Stops at a step that gives some jobs NaN, and returns those."""
        scheduler = Scheduler(jobs, self._prefixes, self.limits)
        while scheduler.waiting or scheduler.running:
            if runs := tree.walk(scheduler.plan()):
                logits = self._layout(runs)
                readers = [run.job for run in runs for _ in range(run.reads)]
                if not accepts_nan and (spoiled := list(compress(readers, logits[:, 0].isnan().tolist()))):
                    return spoiled
                read(runs, logits)
                self.tally.steps += 1
            finished = scheduler.settle(runs)
            for run in runs:
                self.tally.computed_prompt_tokens += max(min(run.end, run.job.prompt_length) - run.start, 0)
            for job in finished:
                self.tally.prompt_tokens += job.prompt_length
                self.tally.generated_tokens += len(job.tokens) - job.prompt_length
            report(finished)
        return []

    def _run_alone(self, job: Job, read: Reader, report: Report) -> None:
        """No mask hides a NaN, so one request's overflow can reach others in its step, and their shared prefix."""
        if not job.finished:
            self._wipe()
            self._drain([job], read, report, accepts_nan=True)
            self._wipe()

    def _wipe(self) -> None:
        self.forget()
        self._pool.clear_padding()

    def _queue(self, jobs: Sequence[J]) -> tuple[list[J], int, bool]:
        """The order to run in, the slots that would be of use, and whether any goes on from before."""
        jobs = sorted(jobs, key=lambda job: job.key)
        links = [0, *(common_length(left.key, right.key) for left, right in pairwise(jobs)), 0]
        # A job goes on from an earlier call if the pool holds more of it than any other job shares.
        continued = {
            job
            for job, (before, after) in zip(jobs, pairwise(links), strict=False)
            if len(self._prefixes.match(job.key)) > max(before, after) + STRIDE
        }
        distinct = sum(len(job.tokens) + min(job.room, 8 * STRIDE) for job in jobs) - sum(links)
        if not continued and not any(job.room for job in jobs):
            # Each leaves with its last step, and the next shares most with it.
            distinct = min(distinct, 2 * max((len(job.tokens) for job in jobs), default=0) + self.limits.tokens)
        # Those first, before their turns are evicted; then long replies, so that none is left to run alone.
        jobs.sort(key=lambda job: (job not in continued, -job.room.bit_length()))
        return jobs, distinct, bool(continued)

    def _wanted_slots(self, distinct: int, is_dialogue: bool) -> int:
        if self._is_static:  # A pool of another size would mean new graphs.
            return self._usual_slots
        enough = max(1 << distinct.bit_length(), budget.FEW_SLOTS)
        if is_dialogue and distinct >= budget.FEW_SLOTS:
            return max(min(enough, self._most_slots), self._usual_slots)
        return min(enough, self._usual_slots)

    def _reserve(self, slots: int) -> None:
        if slots > self._prefixes.size:
            size = slots if slots <= self._usual_slots else -(-slots // budget.FEW_SLOTS) * budget.FEW_SLOTS
            self._pool.resize(size)
            self._prefixes.grow(size)
            self._layout = self._lay_out()  # A captured graph would go on using the old tensors.

    def _shrink(self, needed: int) -> None:
        if self.limits == self.limits.halved():
            raise InputError(
                f"{self.device} has too little memory for a request of {needed - 1} tokens. "
                "Lower max_length or max_gen_toks, use a smaller dtype, or shard the model."
            )
        self.limits = self.limits.halved()
        self._most_slots = self._usual_slots = max(self._prefixes.size, self._usual_slots, 2) // 2
        self._pool.resize(1)
        self._prefixes = Prefixes(1)
        gc.collect()
        log.warning(f"Out of memory: going on with {self.limits.tokens} tokens a step and a smaller pool.")
