"""Sets the variables that Intel's bridge reads. This must happen before torch is imported."""

import os
import sys
from importlib.util import find_spec

from lm_eval_ext.errors import InputError

HPU_MODES = ("compile", "lazy", "eager")


def has_bridge() -> bool:
    """Whether Intel's PyTorch bridge for Gaudi is installed."""
    return find_spec("habana_frameworks") is not None


def set_gaudi_environment(asked: str | None) -> str:
    """Settle the execution mode and return it. The bridge reads these variables once, when it is imported."""
    was_lazy = os.environ.get("PT_HPU_LAZY_MODE", "0") != "0"
    mode = str(asked or ("lazy" if was_lazy else "compile")).lower()
    if mode not in HPU_MODES:
        raise InputError(f"hpu_mode must be one of {', '.join(HPU_MODES)}, not '{asked}'.")
    if not has_bridge():
        return mode
    lazy = mode == "lazy"
    if lazy != was_lazy and "habana_frameworks.torch" in sys.modules:
        raise InputError(f"hpu_mode={mode} comes too late here. Set PT_HPU_LAZY_MODE={lazy:d} before Python starts.")
    # Always explicit: unset, the bridge takes it for 0 and transformers for 1.
    os.environ["PT_HPU_LAZY_MODE"] = f"{lazy:d}"
    os.environ.setdefault("EXPERIMENTAL_WEIGHT_SHARING", "FALSE")
    if lazy:
        os.environ.setdefault("PT_HPU_ENABLE_LAZY_COLLECTIVES", "true")
    return mode
