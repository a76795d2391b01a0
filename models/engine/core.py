"""The engine's loop: it schedules a step, runs the model on it, and passes the logits on."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import astuple, dataclass
from functools import partial
from itertools import compress, pairwise
from typing import TypeVar

import torch
from torch import Tensor

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.distributed.ranks import Ranks
from lm_eval_ext.models.engine import inspect_model, memory
from lm_eval_ext.models.engine.attention import prefix_tree
from lm_eval_ext.models.engine.attention.interface import engine_attention
from lm_eval_ext.models.engine.cpu.layers import prepack
from lm_eval_ext.models.engine.exact_layout import ExactLayout
from lm_eval_ext.models.engine.kv_cache import KVCache
from lm_eval_ext.models.engine.model_runner import ModelRunner, override_forwards
from lm_eval_ext.models.engine.prefix_cache import PrefixCache, common_prefix_length
from lm_eval_ext.models.engine.scheduler import LOOKAHEAD_SLOTS, Scheduler
from lm_eval_ext.models.engine.sequence import Chunk, Sequence
from lm_eval_ext.models.engine.static_layout import GraphWrapper, StaticLayout

S = TypeVar("S", bound=Sequence)
# Receives a step's chunks and its logits. The logits have `num_logits` rows for each chunk, in order, and then padding.
LogitsConsumer = Callable[[list[Chunk], Tensor], None]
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

    `wrap` compiles or captures a forward pass, and giving it selects the static layout. `slots` fixes the size of the
    KV cache, which otherwise follows the device's memory.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        device: torch.device,
        ranks: Ranks,
        wrap: GraphWrapper | None = None,
        slots: int | None = None,
        autocast: torch.dtype | None = None,
    ) -> None:
        self.model, self.device, self.stats = model, device, Stats()
        self.limits = memory.step_limits(device, static=wrap is not None)
        self._ranks, self._autocast = ranks, autocast
        self._runner = runner = ModelRunner(model)
        with self.precision():
            layers = inspect_model.attention_layers(runner, device)
        self.max_exact_length = inspect_model.max_exact_length(model, layers)

        weight_bytes = memory.weight_bytes(model)
        spare_bytes = memory.spare_bytes(device, weight_bytes)
        # Prepacked weights are a second copy. They may round differently, so either all ranks use them or none does.
        prepacks = all(
            ranks.gather(device.type == "cpu" and wrap is None and autocast is None and 4 * weight_bytes < spare_bytes)
        )
        self._forward_overrides = prepack(model) if prepacks else {}
        self._all_linears_prepacked = (
            all(it in self._forward_overrides for it in model.modules() if "Linear" in type(it).__name__) and prepacks
        )
        max_slots = memory.max_slots(
            device, spare_bytes - weight_bytes * prepacks, sum(layer.slot_bytes for layer in layers)
        )
        max_slots = slots or min(ranks.gather(max_slots))
        self._default_slots = slots or min(max_slots, memory.default_slots(device, static=wrap is not None))
        self._max_slots, self._is_static = max_slots, wrap is not None

        self._kv_cache, self._prefix_cache = KVCache(layers, device), PrefixCache(1)
        self._make_layout = partial(
            ExactLayout if wrap is None else partial(StaticLayout, wrap=wrap), runner, self._kv_cache
        )

    @contextmanager
    def precision(self) -> Iterator[None]:
        """Turns gradients off for the block, and applies the requested mixed precision."""
        with torch.no_grad(), torch.autocast(self.device.type, self._autocast, enabled=self._autocast is not None):
            yield

    def reset_prefix_cache(self) -> None:
        self._prefix_cache = PrefixCache(self._prefix_cache.size)

    def run(self, seqs: list[S], consume_logits: LogitsConsumer, callback: FinishedCallback) -> None:
        """Runs the sequences to their end, and those that `callback` adds."""
        waiting, useful_slots, is_dialogue = self._order_sequences(seqs)

        def on_finished(finished: list[Sequence]) -> list[Sequence]:
            if added := callback(finished) or []:
                waiting[:] = [seq for seq in (*added, *waiting) if not seq.finished]
                lengths = [len(seq.tokens) + seq.remaining_tokens + 1 for seq in waiting[: 2 * self.limits.max_seqs]]
                self._grow_kv_cache(max(self._wanted_slots(sum(lengths), True), *lengths))
            return added

        nan_seqs: list[Sequence] = []
        # Inference mode is quicker, but not every quantized or compiled module works under it.
        mode = torch.inference_mode() if self._all_linears_prepacked else nullcontext()
        with self.precision(), mode, engine_attention(self._runner), override_forwards(self._forward_overrides):
            while waiting := [seq for seq in waiting if not seq.finished]:
                needed = max(len(seq.tokens) + seq.remaining_tokens for seq in waiting) + 1
                try:
                    self._grow_kv_cache(max(self._wanted_slots(useful_slots, is_dialogue), needed))
                    if nan_seqs:
                        log.warning("Some logits are NaN, so their requests run alone. float16 may have overflowed.")
                    for seq in nan_seqs:
                        self._run_alone(seq, consume_logits, on_finished)
                    nan_seqs = self._run_steps(
                        [seq for seq in waiting if not seq.finished], consume_logits, on_finished
                    )
                    continue
                except BaseException as error:
                    self.reset_prefix_cache()  # The step may have stopped between two layers.
                    # A rank that retried alone would leave the others waiting for ever.
                    if not memory.is_out_of_memory(error) or self._ranks.tensor_parallel:
                        raise
                self._shrink_after_oom(needed)

    def _run_steps(
        self,
        seqs: list[Sequence],
        consume_logits: LogitsConsumer,
        on_finished: FinishedCallback,
        accepts_nan: bool = False,
    ) -> list[Sequence]:
        """Runs steps until all sequences have finished. If some get NaN logits, it stops there and returns them."""
        scheduler = Scheduler(seqs, self._prefix_cache, self.limits)
        while scheduler.waiting or scheduler.running:
            if chunks := prefix_tree.sort_depth_first(scheduler.schedule()):
                logits = self._layout(chunks)
                row_owners = [chunk.seq for chunk in chunks for _ in range(chunk.num_logits)]
                if not accepts_nan and (nan_seqs := list(compress(row_owners, logits[:, 0].isnan().tolist()))):
                    return nan_seqs
                consume_logits(chunks, logits)
                self.stats.steps += 1
            finished = scheduler.postprocess(chunks)
            for chunk in chunks:
                computed = max(min(chunk.end, chunk.seq.prompt_length) - chunk.start, 0)
                chunk.seq.computed_prompt_tokens += computed
                self.stats.computed_prompt_tokens += computed
            for seq in finished:
                self.stats.prompt_tokens += seq.prompt_length
                self.stats.generated_tokens += len(seq.tokens) - seq.prompt_length
            if finished and (added := on_finished(finished)) and not accepts_nan:
                scheduler.add(added)
        return []

    def _run_alone(self, seq: Sequence, consume_logits: LogitsConsumer, on_finished: FinishedCallback) -> None:
        """Runs one sequence with empty caches.

        An attention mask does not hide a NaN, so one sequence's overflow can spread to the others in its step and to
        the prefix that they share.
        """
        if not seq.finished:
            self._clear_caches()
            self._run_steps([seq], consume_logits, on_finished, accepts_nan=True)
            self._clear_caches()

    def _clear_caches(self) -> None:
        self.reset_prefix_cache()
        self._kv_cache.clear_padding()

    def _order_sequences(self, seqs: list[S]) -> tuple[list[S], int, bool]:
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
        if self._is_static:  # A KV cache of another size would need new graphs.
            return self._default_slots
        enough = max(1 << useful_slots.bit_length(), memory.MIN_SLOTS)
        if is_dialogue and useful_slots >= memory.MIN_SLOTS:
            return max(min(enough, self._max_slots), self._default_slots)
        return min(enough, self._default_slots)

    def _grow_kv_cache(self, slots: int) -> None:
        if slots > self._prefix_cache.size:
            size = slots if slots <= self._default_slots else -(-slots // memory.MIN_SLOTS) * memory.MIN_SLOTS
            self._kv_cache.resize(size)
            self._prefix_cache.grow(size)
            self._layout = self._make_layout()  # A captured graph would go on using the old tensors.

    def _shrink_after_oom(self, needed: int) -> None:
        """Halves the step limits and the KV cache after the device has run out of memory."""
        if self.limits == self.limits.halved():
            raise InputError(
                f"{self.device} has too little memory for a request of {needed - 1} tokens. "
                "Lower max_length or max_gen_toks, use a smaller dtype, or shard the model."
            )
        self.limits = self.limits.halved()
        self._max_slots = self._default_slots = max(self._prefix_cache.size, self._default_slots, 2) // 2
        self._kv_cache.resize(1)
        self._prefix_cache = PrefixCache(1)
        gc.collect()
        log.warning(f"Out of memory: going on with {self.limits.max_tokens} tokens a step and a smaller KV cache.")
