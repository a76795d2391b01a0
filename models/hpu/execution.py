"""The calls to Intel's PyTorch bridge, in the order in which a run makes them."""

from collections.abc import Callable
from typing import Any

import torch

# This exceeds the number of shapes that the engine or the buckets can make. Each graph costs card memory.
MAX_GRAPHS = 64


def before_loading_fp8() -> None:
    from habana_frameworks.torch import core

    core.hpu_inference_set_env()


def after_quantizing(model: torch.nn.Module) -> None:
    """Marks the FP8 scales as constants for the graph compiler. The model must be on the card."""
    from habana_frameworks.torch import core

    # Marking the weights as constants too would keep a second copy of them on the card.
    core.hpu_inference_initialize(model, mark_only_scales_as_const=True)


def end_step(mode: str | None) -> None:
    """Runs the operations that lazy mode has queued, so that its graph does not grow with every forward pass."""
    if mode == "lazy":
        from habana_frameworks.torch import core

        core.mark_step()


def accelerate(forward: torch.nn.Module, mode: str) -> Callable[..., Any]:
    """Returns `forward` with a compiled or captured graph for each shape. A captured graph reuses its output tensor."""
    if mode == "lazy":
        from habana_frameworks.torch.hpu import wrap_in_hpu_graph

        return wrap_in_hpu_graph(forward, max_graphs=MAX_GRAPHS)
    if mode == "compile":
        import torch._dynamo.config as dynamo

        # `recompile_limit` under its older name, the only one that torch 2.6 has.
        dynamo.cache_size_limit = max(dynamo.cache_size_limit, MAX_GRAPHS)
        forward.compile(backend="hpu_backend", dynamic=False)
    return forward
