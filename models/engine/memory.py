"""Sets the sizes of a step and of the KV cache. They follow total memory and not free memory, so that runs repeat."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from lm_eval_ext.models.device import total_memory
from lm_eval_ext.models.engine.scheduler import StepLimits
from lm_eval_ext.models.engine.static_layout import TOKEN_BUCKETS

# The smallest KV cache. A call that needs less than the default size gets a cache to match.
MIN_SLOTS = 4096


def step_limits(device: torch.device, static: bool) -> StepLimits:
    if static:
        return StepLimits(
            max_tokens=TOKEN_BUCKETS[-1],
            max_logits=TOKEN_BUCKETS[-1],
            max_seqs=TOKEN_BUCKETS[0] // 2,
            overhead=512,
            max_decode_tokens=TOKEN_BUCKETS[0],
        )
    if device.type == "cpu":
        return StepLimits(max_tokens=1024, max_logits=512, max_seqs=96, overhead=64)
    return StepLimits(max_tokens=4096, max_logits=1024, max_seqs=256, overhead=512)


def default_slots(device: torch.device, static: bool) -> int:
    """Returns enough slots for a full batch of ordinary prompts. Only dialogues and longer prompts get more."""
    return 1 << (15 if device.type == "cpu" else 16 if static else 18)


def weight_bytes(model: torch.nn.Module) -> int:
    return sum(weight.numel() * weight.element_size() for weight in model.parameters())


def spare_bytes(device: torch.device, weights: int) -> int:
    """Returns the memory that the weights leave. On a CPU it is at most twice the memory that is free now."""
    if device.type != "cpu":
        return total_memory(device) - weights
    memory = psutil.virtual_memory()
    total = memory.total
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", name).read_text()))
    processes = int(os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("LOCAL_SIZE") or 1)
    # A CPU that runs out of memory kills the process instead of raising an error.
    return min(total // processes - weights, 2 * memory.available // processes)


def max_slots(device: torch.device, spare_bytes: int, slot_bytes: int) -> int:
    """Returns the largest power of two of slots that fits half the spare memory, or a quarter of the host's."""
    usable_bytes = spare_bytes // (4 if device.type in ("cpu", "mps") else 2)
    return 1 << (max(usable_bytes // max(slot_bytes, 1), 1024).bit_length() - 1)


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "allocation failed")
    text = str(error).lower()
    return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or any(sign in text for sign in signs)
