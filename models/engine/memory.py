"""Sets the sizes of a step and of the KV cache. They follow total memory and not free memory, so that runs repeat."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from lm_eval_ext.models.device import total_memory
from lm_eval_ext.models.engine.scheduler import StepLimits
from lm_eval_ext.models.fingerprint import inner_tensors

# The smallest KV cache. A call that needs less than the default size gets a cache to match.
MIN_SLOTS = 4096
# On a CPU, this is enough for a full batch of ordinary prompts. Only dialogues and longer prompts get more.
CPU_SLOTS = 1 << 15
# A card's batch is sized for requests that each have this many tokens of their own.
SHORT_REQUEST = 256
# The host keeps account of every slot, so a small model on a large card gets no more than this.
MAX_CARD_SLOTS = 1 << 21


def is_card(device: torch.device) -> bool:
    """Returns whether the device has a memory of its own."""
    return device.type not in ("cpu", "mps")


def step_limits(device: torch.device, max_slots: int, static: bool) -> StepLimits:
    if not is_card(device):
        return StepLimits(max_tokens=512 if static else 1024, max_logits=512, max_seqs=96, overhead=64)
    max_seqs = min(max(max_slots // SHORT_REQUEST, 16), 1024)
    return StepLimits(2048, 1024, max_seqs, overhead=512, max_call_scores=1 << 22, plan_ahead_seqs=64)


def weight_bytes(model: torch.nn.Module) -> int:
    """Returns the memory of the weights. A quantized weight reports its original dtype, so its parts count."""
    return sum(part.nbytes for weight in model.parameters() for part in inner_tensors(weight))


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
    """Returns the slots that fit three quarters of a card's spare memory, or a quarter of the host's."""
    slots = max(spare_bytes * (3 if is_card(device) else 1) // 4 // max(slot_bytes, 1), 1024)
    # The host's spare memory can vary between runs. A power of two seldom varies with it.
    return min(slots // 1024 * 1024, MAX_CARD_SLOTS) if is_card(device) else 1 << (slots.bit_length() - 1)


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "allocation failed")
    text = str(error).lower()
    return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or any(sign in text for sign in signs)
