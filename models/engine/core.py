"""The engine's loop: it schedules a step, runs the model on it, and passes the logits on."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import astuple, dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.distributed.ranks import Ranks
from lm_eval_ext.models.engine import cpu, inspect_model, memory
from lm_eval_ext.models.engine.acceleration import Acceleration
from lm_eval_ext.models.engine.attention import prefix_tree
from lm_eval_ext.models.engine.attention.interface import engine_attention
from lm_eval_ext.models.engine.cpu.layers import prepack
from lm_eval_ext.models.engine.exact_layout import ExactLayout
from lm_eval_ext.models.engine.kv_cache import KVCache
from lm_eval_ext.models.engine.model_runner import ModelRunner, override_forwards
from lm_eval_ext.models.engine.prefix_cache import PrefixCache, common_prefix_length
from lm_eval_ext.models.engine.scheduler import LOOKAHEAD_SLOTS, Scheduler
from lm_eval_ext.models.engine.sequence import Chunk, Sequence
from lm_eval_ext.models.engine.static_layout import ROW_BUCKETS, StaticLayout
from lm_eval_ext.models.engine.step import PlannedStep

# Receives a step's chunks and its logits, which have `num_logits` rows for each chunk, in order, and then padding. It
# returns a vector on the device, and a function that updates the sequences once that vector has reached the host. If
# the sequences generate, the vector holds the token that was chosen at each row.
LogitsConsumer = Callable[[list[Chunk], Tensor], tuple[Tensor, Callable[[np.ndarray], None]]]
# Receives the sequences that ended in a step, and may return further ones to run.
FinishedCallback = Callable[[list], list | None]


@dataclass
class Stats:
    """Counts the tokens and steps that the engine has processed."""

    prompt_tokens: int = 0
    computed_prompt_tokens: int = 0
    generated_tokens: int = 0
    steps: int = 0

    def since(self, before: "Stats") -> "Stats":
        return Stats(*(now - then for now, then in zip(astuple(self), astuple(before), strict=True)))


class Engine:
    """Runs sequences through one model, and keeps their KV cache from one call to the next.

    Giving `acceleration` selects the static layout. `slots` fixes the size of the KV cache, which otherwise follows the
    device's memory.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        device: torch.device,
        ranks: Ranks,
        acceleration: Acceleration | None = None,
        slots: int | None = None,
        autocast: torch.dtype | None = None,
    ) -> None:
        self.model, self.device, self.stats = model, device, Stats()
        self.ranks, self.autocast = ranks, autocast
        self.runner = runner = ModelRunner(model)
        with self.precision():
            layers = inspect_model.attention_layers(runner, device)
        self.max_exact_length = inspect_model.max_exact_length(model, layers)

        weight_bytes = memory.weight_bytes(model)
        spare_bytes = memory.spare_bytes(device, weight_bytes)
        # Prepacked weights are a second copy. They may round differently, so either all ranks use them or none does.
        is_plain_cpu = device.type == "cpu" and acceleration in (None, Acceleration()) and autocast is None
        prepacks = all(ranks.gather(is_plain_cpu and 4 * weight_bytes < spare_bytes))
        self._forward_overrides = prepack(model) if prepacks else {}
        self._all_linears_prepacked = (
            all(it in self._forward_overrides for it in model.modules() if "Linear" in type(it).__name__) and prepacks
        )
        max_slots = memory.max_slots(
            device, spare_bytes - weight_bytes * prepacks, sum(layer.slot_bytes for layer in layers)
        )
        max_slots = min(ranks.gather(max_slots))
        self.limits = memory.step_limits(device, max_slots, static=acceleration is not None)
        self._max_slots = slots or max_slots
        self._default_slots = slots or (max_slots if memory.is_card(device) else min(max_slots, memory.CPU_SLOTS))

        self._kv_cache, self._prefix_cache = KVCache(layers, device), PrefixCache(1)
        self.layout = (
            StaticLayout(runner, self._kv_cache, acceleration) if acceleration else ExactLayout(runner, self._kv_cache)
        )
        if device.type == "cpu":
            cpu.reuse_freed_memory()

    @contextmanager
    def precision(self) -> Iterator[None]:
        """Turns gradients off for the block, and applies the requested mixed precision."""
        with torch.no_grad(), torch.autocast(self.device.type, self.autocast) if self.autocast else nullcontext():
            yield

    def reset_prefix_cache(self) -> None:
        self._prefix_cache = PrefixCache(self._prefix_cache.size)

    def run(self, seqs: list, consume_logits: LogitsConsumer, callback: FinishedCallback) -> None:
        """Runs the sequences to their end, and those that `callback` adds."""
        ordered, useful_slots, is_dialogue = self._order_sequences(seqs)
        unfinished, in_callback = dict.fromkeys(ordered), False
        nan_seqs: list[Sequence] = []
        del ordered

        def on_finished(finished: list[Sequence]) -> list[Sequence]:
            nonlocal in_callback
            for seq in finished:
                del unfinished[seq]
            in_callback = True
            added, added_slots, continues = self._order_sequences(callback(finished) or [])
            in_callback = False
            if added:
                unfinished.update(dict.fromkeys(added))
                in_use = self._prefix_cache.size - self._prefix_cache.num_available
                self._grow_kv_cache(added, 3 * in_use // 2 + added_slots, continues)
            return added

        # Inference mode is quicker, but not every quantized or compiled module works under it.
        mode = torch.inference_mode() if self._all_linears_prepacked else nullcontext()
        with self.precision(), mode, engine_attention(self.runner), override_forwards(self._forward_overrides):
            while unfinished:
                try:
                    self._grow_kv_cache(list(unfinished), useful_slots, is_dialogue)
                    if nan_seqs:
                        log.warning("Some logits are NaN, so their requests run alone. float16 may have overflowed.")
                    for seq in nan_seqs:
                        if seq in unfinished:
                            self._run_alone(seq, consume_logits, on_finished)
                    nan_seqs = self._run_steps(list(unfinished), consume_logits, on_finished)
                    continue
                except BaseException as error:
                    self.reset_prefix_cache()  # The step may have stopped between two layers.
                    # A rank that retried alone would leave the others waiting for ever.
                    if in_callback or not memory.is_out_of_memory(error) or self.ranks.tensor_parallel:
                        raise
                self._shrink_after_oom(_needed_slots(list(unfinished)))

    def _run_steps(
        self,
        seqs: list[Sequence],
        consume_logits: LogitsConsumer,
        on_finished: FinishedCallback,
        is_alone: bool = False,
    ) -> list[Sequence]:
        """Runs steps until all sequences have finished. If some get NaN logits, it stops there and returns them.

        A card works while the host goes on. So with a large batch, the host settles the step before and plans the
        step after while the card runs this one, and has only to put in the chosen tokens between two steps.
        """
        scheduler = Scheduler(seqs, self._prefix_cache, self.limits)

        def settle(chunks: list[Chunk], apply: Callable[[], None]) -> None:
            apply()
            finished = scheduler.postprocess(chunks)
            self._count(chunks, finished)
            if finished and (added := on_finished(finished)) and not is_alone:
                scheduler.add(added)

        planned: PlannedStep | None = None
        unsettled: list[Callable[[], None]] = []
        while scheduler.has_work:
            if not (step := planned or self._plan(scheduler.schedule())):
                settle([], lambda: None)
                continue
            logits = step.forward(step.tokens)
            if unsettled:
                unsettled.pop()()
            output, apply = consume_logits(step.chunks, logits)
            output, num_rows = torch.cat([logits[:, 0].isnan().float(), output.float()]), len(logits)
            del logits
            planned = self._plan(scheduler.schedule_ahead(step.chunks))
            is_nan, values = np.split(output.cpu().numpy(), [num_rows])  # This is the one wait for the device.
            if self.ranks.tensor_parallel:  # Each rank tunes its own kernels, so they could break a tie differently.
                is_nan, values = self.ranks.gather((is_nan, values))[0]
            if not is_alone and is_nan.any():
                owners = [chunk.seq for chunk in step.chunks for _ in range(chunk.num_logits)]
                if nan_seqs := [seq for seq, found in zip(owners, is_nan, strict=False) if found and not seq.finished]:
                    return nan_seqs
            unsettled.append(partial(settle, step.chunks, partial(apply, values)))
            if planned:
                planned.fill_pending(values)
            else:
                unsettled.pop()()
        return []

    def _plan(self, chunks: list[Chunk]) -> PlannedStep | None:
        now = time.monotonic()
        for chunk in chunks:
            chunk.seq.started_at = chunk.seq.started_at or now
        return self.layout.plan(prefix_tree.sort_depth_first(chunks), self.limits) if chunks else None

    def _count(self, chunks: list[Chunk], finished: list[Sequence]) -> None:
        self.stats.steps += bool(chunks)
        for chunk in chunks:
            if chunk.start < chunk.seq.prompt_length:
                computed = min(chunk.end, chunk.seq.prompt_length) - chunk.start
                chunk.seq.computed_prompt_tokens += computed
                self.stats.computed_prompt_tokens += computed
        for seq in finished:
            self.stats.prompt_tokens += seq.prompt_length
            self.stats.generated_tokens += len(seq.tokens) - seq.prompt_length

    def _run_alone(self, seq: Sequence, consume_logits: LogitsConsumer, on_finished: FinishedCallback) -> None:
        """Runs one sequence with an empty prefix cache.

        An attention mask does not hide a NaN, so one sequence's overflow can spread to the others in its step and to
        the prefix that they share.
        """
        self.reset_prefix_cache()
        self._run_steps([seq], consume_logits, on_finished, is_alone=True)
        self.reset_prefix_cache()

    def _order_sequences(self, seqs: list[Sequence]) -> tuple[list[Sequence], int, bool]:
        """Returns the sequences in running order, the slots they could use, and whether any continues a dialogue."""
        seqs = sorted(seqs, key=lambda seq: seq.key)
        shared_lengths = [0, *(common_prefix_length(left.key, right.key) for left, right in pairwise(seqs)), 0]
        # A sequence continues an earlier call if more of it is cached than it shares with any other sequence.
        continued = {
            seq
            for seq, (before, after) in zip(seqs, pairwise(shared_lengths), strict=False)
            if len(self._prefix_cache.match(seq.key)) > max(before, after) + LOOKAHEAD_SLOTS
        }
        expected_lengths = (len(seq.tokens) + min(seq.remaining_tokens, 8 * LOOKAHEAD_SLOTS) for seq in seqs)
        useful_slots = sum(expected_lengths) - sum(shared_lengths)
        if not continued and not any(seq.remaining_tokens for seq in seqs):
            # Scoring requests finish after prefill and are sorted by prefix, so the KV cache needs room for only two.
            longest = max((len(seq.tokens) for seq in seqs), default=0)
            useful_slots = min(useful_slots, 2 * longest + self.limits.max_tokens)
        # Dialogues run first, before their earlier turns are evicted. Long replies come next, so that none is left to
        # decode alone at the end.
        seqs.sort(key=lambda seq: (seq not in continued, -seq.remaining_tokens.bit_length()))
        return seqs, useful_slots, bool(continued)

    def _wanted_slots(self, useful_slots: int, is_dialogue: bool) -> int:
        """Returns the size of KV cache to use. Only dialogues take it beyond the default size."""
        if isinstance(self.layout, StaticLayout):  # A KV cache of another size would need new graphs.
            return self._default_slots
        enough = max(1 << useful_slots.bit_length(), memory.MIN_SLOTS)
        if is_dialogue and useful_slots >= memory.MIN_SLOTS:
            return max(min(enough, self._max_slots), self._default_slots)
        return min(enough, self._default_slots)

    def _grow_kv_cache(self, seqs: list[Sequence], useful_slots: int, is_dialogue: bool) -> None:
        slots = max(self._wanted_slots(useful_slots, is_dialogue), _needed_slots(seqs))
        if slots > self._prefix_cache.size:
            size = slots if slots <= self._default_slots else -(-slots // memory.MIN_SLOTS) * memory.MIN_SLOTS
            self._resize_kv_cache(size)
            self._prefix_cache.grow(size)

    def _resize_kv_cache(self, size: int) -> None:
        if isinstance(self.layout, StaticLayout):
            self.layout.drop_captured_steps()
        self._kv_cache.resize(size)

    def _shrink_after_oom(self, needed: int) -> None:
        """Halves the step limits and the KV cache after the device has run out of memory."""
        if self.limits.max_tokens <= (ROW_BUCKETS[0] if isinstance(self.layout, StaticLayout) else 1):
            raise InputError(
                f"{self.device} has too little memory for a request of {needed - 1} tokens. "
                "Lower max_length or max_gen_toks, use a smaller dtype, or shard the model."
            )
        self.limits = self.limits.halved()
        self._max_slots = self._default_slots = max(self._prefix_cache.size, self._default_slots, 2) // 2
        self._resize_kv_cache(1)
        self._prefix_cache = PrefixCache(1)
        gc.collect()
        log.warning(f"Out of memory: going on with {self.limits.max_tokens} tokens a step and a smaller KV cache.")


def _needed_slots(seqs: list[Sequence]) -> int:
    """Returns the size of the smallest KV cache in which each of the sequences can run."""
    return max(len(seq.tokens) + seq.remaining_tokens for seq in seqs) + 1
