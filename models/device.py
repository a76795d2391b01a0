"""Chooses the device that runs the model, and reports its name and memory."""

import torch

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.hpu.environment import has_bridge

# lm-eval's command line passes this when the user named no device.
UNSPECIFIED = "cuda:0"
KINDS = {"hpu": "Gaudi", "cuda": "CUDA", "cpu": "CPU", "mps": "Apple", "xpu": "Intel GPU"}


def device_count(kind: str) -> int:
    """Returns the number of devices of one kind that this process can use."""
    if kind == "cpu":
        return 1
    if kind == "hpu":
        if not has_bridge():
            return 0
        import habana_frameworks.torch.core  # noqa: F401  (importing it adds torch.hpu)
    module = getattr(torch, kind)
    return module.device_count() if module.is_available() else 0


def choose(asked: str | None) -> torch.device:
    """Returns the device that was asked for. By default that is Gaudi, else CUDA, else the CPU."""
    if asked in (None, "auto", UNSPECIFIED):
        return torch.device(next(kind for kind in ("hpu", "cuda", "cpu") if device_count(kind)))
    kind, _, index = str(asked).lower().partition(":")
    if kind not in KINDS or (index and not index.isdecimal()):
        raise InputError(f"There is no device '{asked}'. Choose from: {', '.join(KINDS)}.")
    found = device_count(kind)
    if kind == "hpu" and not found:
        cause = "no card is visible" if has_bridge() else "Intel's PyTorch bridge (habana_frameworks) is not installed"
        raise InputError(f"Device '{asked}' was asked for, but {cause}. Run `lm-eval-ext doctor`, or use --device cpu.")
    if int(index or 0) >= found:
        raise InputError(f"Device '{asked}' was asked for, but this machine has {found} {KINDS[kind]} devices.")
    if kind == "hpu" and int(index or 0):
        raise InputError(f"A process holds one Gaudi card. Use --device hpu with HABANA_VISIBLE_MODULES={index}.")
    return torch.device(f"{kind}:{index}" if index and kind in ("cuda", "xpu") else kind)


def device_name(device: torch.device) -> str:
    """Returns the device's make, such as GAUDI2. FP8 ranges differ between makes."""
    if device.type in ("cpu", "mps"):
        return KINDS[device.type]
    return getattr(torch, device.type).get_device_name(device.index)


def total_memory(device: torch.device) -> int:
    """Returns the bytes of memory on one card, or on the host."""
    if device.type in ("cpu", "mps"):
        import psutil

        return psutil.virtual_memory().total
    return getattr(torch, device.type).mem_get_info(device.index)[1]
