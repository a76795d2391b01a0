"""The calls to Intel's PyTorch bridge, in the order in which a run makes them."""

import os
from functools import partial
from typing import Any

import torch

from lm_eval_ext.models.engine.acceleration import MAX_CAPTURED_STEPS, Acceleration, Function, compiler
from lm_eval_ext.models.hpu.attention import fused_kernel


def before_loading_fp8(mode: str, scale_method: str) -> None:
    from habana_frameworks.torch import core

    # Layers that differ only in their scales then share a compiled recipe. Not every scale method allows it.
    if mode == "compile" and scale_method.lower() == "maxabs_hw":
        os.environ.setdefault("RUNTIME_SCALE_PATCHING", "1")
    core.hpu_inference_set_env()


def after_quantizing(model: torch.nn.Module) -> None:
    """Marks the FP8 scales as constants for the graph compiler. The model must be on the card."""
    from habana_frameworks.torch import core

    # Marking the weights as constants too would keep a second copy of them on the card.
    core.hpu_inference_initialize(model, mark_scales=True, mark_non_scales=False)


def end_step(mode: str | None) -> None:
    """Runs the operations that lazy mode has queued, so that its graph does not grow with every forward pass."""
    if mode == "lazy":
        from habana_frameworks.torch import core

        core.mark_step()


def end_steps_before_all_reduce() -> None:
    """Makes DeepSpeed run lazy mode's queue before each all-reduce, as vllm-gaudi does for a fault in the bridge."""
    from deepspeed import comm

    all_reduce = comm.inference_all_reduce

    def ending_the_step_first(*args: Any, **kwargs: Any) -> Any:
        end_step("lazy")
        return all_reduce(*args, **kwargs)

    comm.inference_all_reduce = ending_the_step_first


def acceleration(mode: str) -> Acceleration:
    """Returns what an execution mode offers. Only lazy mode has HPU graphs, and it lacks torch's compiler."""
    if mode == "lazy":
        from habana_frameworks.torch.hpu import wrap_in_hpu_graph

        capture = partial(wrap_in_hpu_graph, disable_tensor_cache=True, max_graphs=MAX_CAPTURED_STEPS)
        return Acceleration(_as_own_graph, capture, fused_kernel)
    return Acceleration(compiler("hpu_backend") if mode == "compile" else None, kernel=fused_kernel)


def _as_own_graph(function: Function) -> Function:
    """Ends lazy mode's graph after each call, so that the card compiles one layer and not the whole model."""

    def run(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        end_step("lazy")
        return result

    return run
