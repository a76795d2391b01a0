"""Runs a step padded to one of a few fixed shapes. This is the layout for cards, which compile a graph for each."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.logs import log
from lm_eval_ext.models.engine import memory
from lm_eval_ext.models.engine.acceleration import Acceleration, compiled_regions, has_experts
from lm_eval_ext.models.engine.attention import block_sparse, prefix_tree
from lm_eval_ext.models.engine.kv_cache import CachedAttention, KVCache
from lm_eval_ext.models.engine.model_runner import ModelRunner, override_forwards, pack, to_device
from lm_eval_ext.models.engine.scheduler import StepLimits
from lm_eval_ext.models.engine.sequence import Chunk
from lm_eval_ext.models.engine.step import PlannedStep

# A step's tokens, and its logits, are padded to one of these sizes. A longer prompt takes several steps.
ROW_BUCKETS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)


def row_bucket(count: int) -> int:
    return next(size for size in ROW_BUCKETS if size >= count)


class StaticForward(torch.nn.Module):
    """The forward pass of a step. It takes only tensors, so that steps of one shape differ only in their values."""

    def __init__(self, runner: ModelRunner, kv_cache: KVCache, add_pairs: Callable[..., block_sparse.Sums]) -> None:
        super().__init__()
        self.runner, self.kv_cache, self.add_pairs = runner, kv_cache, add_pairs

    def forward(
        self, inputs: Tensor, positions: Tensor, slot_mapping: Tensor, logit_rows: Tensor, plans: block_sparse.Plans
    ) -> Tensor:
        attend = block_sparse.BlockSparseAttention(self.kv_cache, positions, plans, self.add_pairs)
        return self.runner(
            inputs, positions, logit_rows, CachedAttention(self.kv_cache, positions, slot_mapping, attend)
        )


class StaticLayout:
    """Plans steps of fixed shapes, and runs them with as much of the device's acceleration as works."""

    def __init__(self, runner: ModelRunner, kv_cache: KVCache, acceleration: Acceleration) -> None:
        self._runner, self._kv_cache = runner, kv_cache
        # A captured step would send every later token to the experts that the first ones chose.
        self._may_capture = not has_experts(runner.model)
        self.repeats_failed_steps = True
        self.dropped: list[str] = []  # The parts of the acceleration that did not work.
        self._captured: Callable[..., Tensor] | None = None
        self._accelerate(acceleration)

    @property
    def captures(self) -> bool:
        return self._captured is not None

    def plan(self, chunks: list[Chunk], limits: StepLimits) -> PlannedStep:
        device, batch = self._kv_cache.device, pack(chunks, row_bucket)
        plans = block_sparse.plan(self._kv_cache, prefix_tree.build(chunks, batch.positions), limits.max_call_scores)
        tensors = [to_device(it, device) for it in (batch.positions, batch.slot_mapping, batch.logit_rows)]
        images = self._runner.images(chunks, batch, device)
        # Steps that prefill have too many shapes to capture, and take long enough to hide the host's launches.
        is_decode = all(chunk.start >= chunk.seq.prompt_length for chunk in chunks)

        def forward(tokens: np.ndarray) -> Tensor:
            return self._run(is_decode, self._runner.inputs(to_device(tokens, device), images), *tensors, plans)

        return PlannedStep(chunks, batch.tokens, forward)

    def reduce_acceleration(self, cause: str) -> bool:
        """Gives up one part of the acceleration, and returns whether there was any left."""
        if reduced := self.acceleration.reduced():
            log.warning(f"The engine goes on without {reduced[1]}, because {cause}.")
            self.dropped.append(reduced[1])
            self._accelerate(reduced[0])
        return reduced is not None

    def stop_capturing(self, cause: str) -> None:
        log.warning(f"The engine goes on without captured steps, because {cause}.")
        self.dropped.append("captured steps")
        self._may_capture, self._captured = False, None

    def drop_captured_steps(self) -> None:
        """Call this when the KV cache has moved, since a captured step would go on using the old tensors."""
        capture = self.acceleration.capture if self._may_capture else None
        self._captured = capture and capture(StaticForward(self._runner, self._kv_cache, self._forward.add_pairs))

    def _accelerate(self, acceleration: Acceleration) -> None:
        self.acceleration, compile = acceleration, acceleration.compile
        regions = compiled_regions(self._runner.model)
        self._compiled_layers = {module: compile(module.forward) for module in regions} if compile else {}
        add_pairs = partial(compile(block_sparse.add_pairs) if compile else block_sparse.add_pairs, acceleration.kernel)
        self._forward = StaticForward(self._runner, self._kv_cache, add_pairs)
        self.drop_captured_steps()

    def _run(self, is_decode: bool, *arguments: object) -> Tensor:
        """Runs the forward pass. A step may be repeated, because it writes the same keys and values again."""
        while True:
            captured = self._captured if is_decode else None
            try:
                with override_forwards(self._compiled_layers):
                    return (captured or self._forward)(*arguments)
            except Exception as error:  # A compiler may fail at any shape, with any error.
                if memory.is_out_of_memory(error) or not self.repeats_failed_steps:
                    raise
                if captured:
                    self.stop_capturing(f"one failed ({error!r:.300})")
                elif not self.reduce_acceleration(f"a step failed ({error!r:.300})"):
                    raise
