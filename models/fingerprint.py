"""Hashes what a model's replies depend on besides the request, and gives each model its own `--use_cache` table."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
import xxhash
from torch import Tensor

from lm_eval_ext.models.distributed.ranks import Ranks
from lm_eval_ext.sources.digests import sha256

# These entries of a config say where it came from, and not what the model does.
PROVENANCE = ("_name_or_path", "_commit_hash", "_from_model_config", "transformers_version")


def weights_digest(model: torch.nn.Module) -> str:
    """Hashes every parameter and buffer, and the adapter settings, such as a scale, that modules hold."""
    digest = xxhash.xxh3_128()
    for name, tensor in chain(model.named_parameters(), model.named_buffers()):
        for part in inner_tensors(tensor):
            digest.update(f"{name} {part.dtype} {tuple(part.shape)}".encode())
            if not part.is_meta:
                digest.update(part.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    for name, module in model.named_modules():
        digest.update(f"{name} {_adapter_state(module)}".encode())
    return digest.hexdigest()


def change_stamp(model: torch.nn.Module) -> list[Any]:
    """Returns a cheap value that changes with a training step, loaded weights, a new layer or hook, or an adapter.

    Switching between training mode and eval mode does not change it.
    """
    weights = [(id(it), it.dtype, it.is_inference() or it._version) for it in model.parameters()]
    return [weights, [(_adapter_state(it), *it._forward_hooks, *it._forward_pre_hooks) for it in model.modules()]]


def _adapter_state(module: torch.nn.Module) -> str:
    keys = ("scaling", "_active_adapter", "_disable_adapters", "merged_adapters")
    return f"{type(module).__name__} {[vars(module).get(key) for key in keys]}"


def inner_tensors(tensor: Tensor) -> Iterator[Tensor]:
    """Yields the tensor itself, or the ordinary tensors that a quantized or distributed one wraps."""
    if hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            if isinstance(part := getattr(tensor, name), Tensor):
                yield from inner_tensors(part)
    else:
        yield tensor


def config_digest(config: Any) -> str:
    entries = config.to_dict() if config is not None else {}
    return _json_digest(sorted((key, value) for key, value in entries.items() if key not in PROVENANCE))


def tokenizer_digest(tokenizer: Any) -> str:
    if hasattr(tokenizer, "backend_tokenizer"):
        rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
    else:
        rules = sorted(tokenizer.get_vocab().items())
    return _json_digest([rules, tokenizer.bos_token, tokenizer.eos_token, tokenizer.clean_up_tokenization_spaces])


def _json_digest(value: Any) -> str:
    return sha256(value)[:32]


def open_table(cache: Any, fingerprint: dict[str, Any], ranks: Ranks) -> None:
    """Points lm-eval's SqliteDict at this model's own table. Other models' replies stay in the file, unread."""
    cache.tablename = f"lm_eval_ext_v1_{_json_digest(ranks.gather(sorted(fingerprint.items())))}"
    cache.conn.execute(f'CREATE TABLE IF NOT EXISTS "{cache.tablename}" (key TEXT PRIMARY KEY, value BLOB)')
    cache.commit()
    if ranks.tensor_parallel:
        # Each rank has its own file, and a killed run leaves them unequal. All ranks must run the same requests, so
        # only the replies that all of them have are kept.
        keys = set(cache.keys())
        for key in keys - set.intersection(*ranks.gather(keys)):
            del cache[key]
