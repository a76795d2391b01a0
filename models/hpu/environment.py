"""Sets the variables that Intel's bridge reads. This must happen before torch is imported."""

import os
import sys
from importlib.util import find_spec

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.versions import installed
from lm_eval_ext.sources.source import cache_folder

HPU_MODES = ("compile", "lazy", "eager")
RECIPE_CACHE_MB = 8192


def has_bridge() -> bool:
    """Returns whether Intel's PyTorch bridge for Gaudi is installed."""
    return find_spec("habana_frameworks") is not None


def set_gaudi_environment(asked: str | None) -> str:
    """Sets the variables for an execution mode, and returns the mode. The bridge reads them once, at its import."""
    was_lazy = os.environ.get("PT_HPU_LAZY_MODE", "0") != "0"
    mode = str(asked or ("lazy" if was_lazy else "compile")).lower()
    if mode not in HPU_MODES:
        raise InputError(f"hpu_mode must be one of {', '.join(HPU_MODES)}, not '{asked}'.")
    if not has_bridge():
        return mode
    lazy = mode == "lazy"
    if lazy != was_lazy and "habana_frameworks.torch" in sys.modules:
        raise InputError(f"hpu_mode={mode} comes too late here. Set PT_HPU_LAZY_MODE={lazy:d} before Python starts.")
    # The variable is always set, because the bridge's default is 0 and transformers' default is 1.
    os.environ["PT_HPU_LAZY_MODE"] = f"{lazy:d}"
    os.environ.setdefault("EXPERIMENTAL_WEIGHT_SHARING", "FALSE")
    if lazy:
        os.environ.setdefault("PT_HPU_ENABLE_LAZY_COLLECTIVES", "true")
    else:
        os.environ.setdefault("FUSER_ENABLE_MULTI_THREADED_INVOCATIONS", "1")
    # The value is a folder, whether to empty it at the start, and its greatest size.
    recipes = cache_folder() / "gaudi-recipes" / str(installed("habana-bridge"))
    os.environ.setdefault("PT_HPU_RECIPE_CACHE_CONFIG", f"{recipes},False,{RECIPE_CACHE_MB}")
    return mode
