"""How much the engine takes on at once. It follows from total memory rather than free memory, so that runs repeat."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from lm_eval_ext.models import device as devices
from lm_eval_ext.models.engine.scheduler import Limits
from lm_eval_ext.models.engine.static import ROWS

# The smallest pool. A call that needs less than the usual one gets a pool to match.
FEW_SLOTS = 4096


def step_limits(device: torch.device, static: bool) -> Limits:
    if static:
        return Limits(tokens=ROWS[-1], reads=ROWS[-1], jobs=ROWS[0] // 2, overhead=512, reply_tokens=ROWS[0])
    if device.type == "cpu":
        return Limits(tokens=1024, reads=512, jobs=96, overhead=64)
    return Limits(tokens=4096, reads=1024, jobs=256, overhead=512)


def usual_slots(device: torch.device, static: bool) -> int:
    """Enough for a full batch of ordinary prompts. The pool grows only for dialogues and for longer ones."""
    return 1 << (15 if device.type == "cpu" else 16 if static else 18)


def weight_bytes(model: torch.nn.Module) -> int:
    return sum(weight.numel() * weight.element_size() for weight in model.parameters())


def spare_bytes(device: torch.device, weights: int) -> int:
    """Memory beside the weights. Only where less than half of that is free does free memory count."""
    if device.type != "cpu":
        return devices.memory(device) - weights
    memory = psutil.virtual_memory()
    total = memory.total
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", name).read_text()))
    processes = int(os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("LOCAL_SIZE") or 1)
    # A CPU that runs out of memory kills the process instead of raising an error.
    return min(total // processes - weights, 2 * memory.available // processes)


def most_slots(device: torch.device, spare_bytes: int, slot_bytes: int) -> int:
    """A power of two within half the memory beside the weights, or a quarter where other programs share it."""
    room = spare_bytes // (4 if device.type in ("cpu", "mps") else 2)
    return 1 << (max(room // max(slot_bytes, 1), 1024).bit_length() - 1)


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "allocation failed")
    text = str(error).lower()
    return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or any(sign in text for sign in signs)
