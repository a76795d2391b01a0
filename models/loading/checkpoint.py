"""Finds a checkpoint's files and its Hub commit without loading it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import read_text

HUB_ARGUMENTS = ("revision", "subfolder", "token", "cache_dir", "local_files_only")
# The names of weight files, in the order in which transformers and PEFT look for them.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "adapter_model.safetensors",
    "adapter_model.bin",
)


def files(name: str, arguments: Mapping[str, Any]) -> list[Path]:
    """Returns the config and weight files of a model or adapter, and downloads those that are missing."""
    from transformers.utils.hub import cached_file, cached_files

    hub = {key: arguments[key] for key in HUB_ARGUMENTS if key in arguments}
    for weights in WEIGHTS:
        if found := cached_file(name, weights, _raise_exceptions_for_missing_entries=False, **hub):
            wanted = ["adapter_config.json" if weights.startswith("adapter") else "config.json"]
            if weights.endswith(".json"):
                wanted += sorted(set(json.loads(read_text(Path(found)))["weight_map"].values()))
            return [Path(path) for path in (found, *cached_files(name, wanted, **hub))]
    raise InputError(f"{name} has no weights: neither {WEIGHTS[0]} nor {WEIGHTS[2]}, whole or in shards.")


def commit(name: Any, revision: str | None) -> str:
    """Returns the Hub commit that the cache holds for a model or adapter, or an empty string for a local folder."""
    from huggingface_hub import try_to_load_from_cache

    if isinstance(name, str) and not Path(name).is_dir():
        for config in ("config.json", "adapter_config.json"):
            if isinstance(found := try_to_load_from_cache(name, config, revision=revision), str):
                return Path(found).parent.name
    return ""
