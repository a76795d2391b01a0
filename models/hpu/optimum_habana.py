"""`optimum=true`: optimum-habana's model classes in place of transformers' own.

They ignore transformers' attention interface and read a 4D mask the other way round (1 means attend), so the
engine stays off and they are only ever given the plain 2D mask.
"""

from typing import Any

import torch
from torch.nn.functional import pad

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.engine.acceleration import compiler
from lm_eval_ext.models.hpu.buckets import bucket
from lm_eval_ext.models.versions import installed

INSTALL = "In the lm-eval-ext folder, run: pip install '.[optimum]'"
# This exceeds the number of shapes that the buckets make. Each graph costs card memory.
MAX_GRAPHS = 64


def adapt_transformers(kind: str) -> None:
    # Without the bridge, importing optimum.habana raises IndexError.
    if kind != "hpu":
        raise InputError("optimum=true needs a Gaudi card. Leave it out on other devices.")
    if not installed("optimum-habana"):
        raise InputError(f"optimum=true needs the 'optimum' extra. {INSTALL}")
    if not str(installed("transformers")).startswith("4.55."):
        raise InputError(f"optimum-habana needs transformers 4.55, not {installed('transformers')}. {INSTALL}")
    from optimum.habana.transformers.modeling_utils import adapt_transformers_to_gaudi

    adapt_transformers_to_gaudi()


def accelerate(model: Any, mode: str) -> None:
    # Its `generate` steers captured graphs through the outer model, and expects only the inner one compiled.
    if mode == "lazy":
        from habana_frameworks.torch.hpu import wrap_in_hpu_graph

        wrap_in_hpu_graph(model, max_graphs=MAX_GRAPHS)
    elif mode == "compile":
        model.base_model.forward = compiler("hpu_backend")(model.base_model.forward)


def generate(lm: Any, context: torch.Tensor, max_length: int, **settings: Any) -> torch.Tensor:
    """Generates from a context that is left-padded to a bucket, and returns the context and reply without the padding.

    Stop strings cut the text afterwards, because lm-eval's stopping criterion reads a row's last tokens, which here are
    padding.
    """
    if settings.keys() & {"json_schema", "grammar"}:
        raise InputError("optimum=true cannot constrain replies to a schema or grammar. Leave it out for this task.")
    length, pad_token_id = context.shape[1], lm.tokenizer.pad_token_id
    new_tokens = max_length - length
    padding = bucket(length, lm.max_length - new_tokens) - length
    mask = settings.pop("attention_mask", torch.ones_like(context))
    settings.setdefault("do_sample", bool(settings.get("temperature")))
    if not settings["do_sample"]:
        settings.pop("temperature", None)
    tokens = lm.model.generate(
        input_ids=pad(context, (padding, 0), value=pad_token_id),
        attention_mask=pad(mask, (padding, 0)),
        max_new_tokens=new_tokens,
        pad_token_id=pad_token_id,
        use_cache=True,
        ignore_eos=False,  # Lazy mode's default is to write on past the end token.
        lazy_mode=lm.hpu_mode == "lazy",
        hpu_graphs=lm.hpu_mode == "lazy",
        **settings,
    )
    return tokens[:, padding:].clone()
