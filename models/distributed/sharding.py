"""Tensor parallelism: DeepSpeed splits the decoder's linear layers between the ranks."""

import io
import logging
import os
from contextlib import redirect_stdout
from typing import Any

import torch
from torch import nn

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.distributed.ranks import BACKENDS, Ranks
from lm_eval_ext.models.text_decoder import text_decoder

_CASTS = ("half", "bfloat16", "float")


def check(config: Any, shards: int) -> None:
    """Refuses a model that cannot be sharded, before its weights load."""
    if config.is_encoder_decoder:
        raise InputError(f"Tensor parallelism needs a decoder-only model, and {config.model_type} is not one.")
    heads = getattr(config.get_text_config(), "num_attention_heads", shards)
    if heads < shards:
        raise InputError(f"This model has {heads} attention heads, too few for {shards} ranks. Start {heads} or fewer.")


def shard(model: Any, ranks: Ranks, kind: str, dtype: torch.dtype) -> None:
    """Keeps only this rank's shard of the weights, cast to `dtype`.

    transformers builds the model on the meta device and maps the checkpoint's files into it, so up to here no rank
    holds a copy. The output layer and any vision tower stay whole.
    """
    deepspeed = _start_deepspeed(kind)
    decoder, stored = text_decoder(model).base_model, model.dtype
    _repeat_shared_heads(decoder, ranks.size)
    # DeepSpeed's cast would copy all the weights before splitting them, and round the rotary frequencies.
    vars(decoder).update(dict.fromkeys(_CASTS, lambda: decoder))
    ranks.wait()
    try:
        with redirect_stdout(io.StringIO()):
            deepspeed.init_inference(decoder, dtype=dtype, tensor_parallel={"tp_size": ranks.size})
    except (AssertionError, NotImplementedError, ValueError) as error:
        raise InputError(
            f"DeepSpeed {deepspeed.__version__} cannot split this {model.config.model_type} model: {error}\n"
            "With `accelerate launch`, each rank runs a whole copy instead."
        ) from error
    finally:
        for cast in _CASTS:
            del vars(decoder)[cast]
    for parameter in model.parameters():
        if parameter.dtype == stored:
            parameter.data = parameter.data.to(dtype)
    if any(ranks.gather(any(parameter.numel() == 0 for parameter in decoder.parameters()))):
        raise InputError(f"This model is too narrow for {ranks.size} ranks: one would get no weights. Start fewer.")


def _start_deepspeed(kind: str) -> Any:
    os.environ["DS_ACCELERATOR"] = kind
    with redirect_stdout(io.StringIO()):
        import deepspeed
    deepspeed.utils.logger.setLevel(logging.ERROR)
    # DeepSpeed's shared-memory all-reduce takes a minute to compile, and crashes under any launcher but its own.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.init_distributed(dist_backend=BACKENDS[kind], auto_mpi_discovery=False)
    return deepspeed


def _repeat_shared_heads(decoder: Any, shards: int) -> None:
    """Copies key/value heads until each rank can have one, since DeepSpeed gives out whole heads. No result changes."""
    config = decoder.config
    shared = getattr(config, "num_key_value_heads", None) or shards
    if shared >= shards:
        return
    group = config.num_attention_heads // shared
    copies = next(count for count in range(2, group + 1) if group % count == 0 and shared * count >= shards)
    blocks = [
        block for block in decoder.modules() if hasattr(block, "k_proj") and hasattr(block, "num_key_value_groups")
    ]
    if not blocks:
        raise InputError(f"This model has {shared} key/value heads, too few for {shards} ranks. Start fewer.")
    for block in blocks:
        for layer in (block.k_proj, block.v_proj):
            for name, tensor in list(layer.named_parameters()):
                repeated = tensor.detach().unflatten(0, (shared, -1)).repeat_interleave(copies, 0).flatten(0, 1)
                setattr(layer, name, nn.Parameter(repeated))
            layer.out_features *= copies
        block.num_key_value_groups //= copies
        if "num_key_value_heads" in vars(block):
            block.num_key_value_heads *= copies
    config.num_key_value_heads = shared * copies
