"""Moves the tested model out of memory while the judge runs, and puts it back afterwards."""

import ctypes
import gc
import mmap
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from lm_eval_ext.logs import log
from lm_eval_ext.sources.source import cache_folder

# This much of the cache's disk is left free.
SPARE_BYTES = 2**30
ALIGNMENT = 64


@contextmanager
def offloaded(lm: Any) -> Iterator[None]:
    """Within the block, the model's weights lie in a mapped file, which the system need not keep in memory.

    They stay valid tensors throughout, and go back to their devices afterwards. Each is changed in place, so that
    tied layers, optimisers and the user's own references all follow.
    """
    model = getattr(lm, "model", None)
    model = getattr(model, "module", model)  # DeepSpeed's and PyTorch's wrappers.
    if not isinstance(model, torch.nn.Module):
        yield
        return
    if hasattr(lm, "release"):
        lm.release()
    tensors = [inner for tensor in (*model.parameters(), *model.buffers()) for inner in _plain(tensor)]
    places = [(tensor.device, torch.empty_like(tensor, device="meta").stride()) for tensor in tensors]
    try:
        _move_out(tensors)
        _return_memory()
        yield
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # They hold the second model.
        raise
    finally:
        _return_memory()
        _move_back(tensors, places)


def _plain(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Returns the plain tensors that hold the bytes, which a quantised or sharded tensor wraps."""
    if hasattr(tensor, "__tensor_flatten__"):
        parts = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        return [inner for part in parts if isinstance(part, torch.Tensor) for inner in _plain(part)]
    dense = tensor.layout == torch.strided and not tensor.is_quantized
    return [tensor] if dense and tensor.numel() and not tensor.is_meta else []


def _move_out(tensors: Sequence[torch.Tensor]) -> None:
    size = sum(tensor.nbytes + ALIGNMENT for tensor in tensors)
    # Not the system's temporary folder, which is often memory itself.
    folder = cache_folder()
    if _writable_bytes(folder) < size + SPARE_BYTES:
        log.warning("%s has no room for the tested model (%.1f GB), so it waits in main memory.", folder, size / 1e9)
        for tensor in tensors:
            tensor.data = tensor.detach().cpu()
        return
    # The file has no name, so even a killed run leaves nothing behind.
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size + ALIGNMENT)
        mapped = mmap.mmap(file.fileno(), 0)
        for tensor in tensors:
            start = file.seek(-file.tell() % ALIGNMENT, 1)
            # Written, not copied into the mapping: a full disk is then an error instead of a crash.
            file.write(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
            file.flush()
            with torch.inference_mode(tensor.is_inference()):
                stored = torch.frombuffer(mapped, dtype=tensor.dtype, count=tensor.numel(), offset=start)
                tensor.data = stored.view(tensor.shape)


def _writable_bytes(folder: Path) -> int:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return shutil.disk_usage(folder).free
    except OSError:
        return 0


def _move_back(tensors: Sequence[torch.Tensor], places: Sequence[tuple[torch.device, tuple[int, ...]]]) -> None:
    try:
        for tensor, (device, strides) in zip(tensors, places, strict=True):
            with torch.inference_mode(tensor.is_inference()):
                home = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=device)
                tensor.data = home.copy_(tensor.detach())
    except RuntimeError as error:
        # The run's results are worth more than the model's place.
        log.warning("Part of the tested model stays on the CPU. Move it back with .to(device). %s", error)


def _return_memory() -> None:
    gc.collect()
    # glibc keeps freed memory that lies between blocks in use, as a model's smaller weights do.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
