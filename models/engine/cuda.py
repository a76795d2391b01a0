"""Speeds the static layout up on CUDA, with torch's compiler, FlexAttention and CUDA graphs."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as flex
from torch.utils._pytree import tree_flatten, tree_unflatten

from lm_eval_ext.models.engine.acceleration import MAX_CAPTURED_STEPS, Acceleration, compiler
from lm_eval_ext.models.engine.attention.block_sparse import Sums


def acceleration() -> Acceleration:
    return Acceleration(compiler("inductor"), CapturedSteps, flex_kernel)


def flex_kernel(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float, softcap: float | None) -> Sums:
    """The `BlockKernel` of FlexAttention, which is fused when it is compiled."""
    group = query.shape[2] // mask.shape[1]

    def masked(score: Tensor, head: Tensor, pair: Tensor, row: Tensor, key: Tensor) -> Tensor:
        return ((score / softcap).tanh() * softcap if softcap else score) + mask[pair, row // group, key]

    output, extras = flex.flex_attention(query, keys, values, masked, scale=scale, return_aux=flex.AuxRequest(lse=True))
    return extras.lse, torch.ones_like(extras.lse), output


class CapturedSteps:
    """Runs a forward pass as it is when its shapes are new, and as a CUDA graph once they come again.

    A graph reuses its output tensor, and the graphs share their working memory.
    """

    def __init__(self, forward: Callable[..., Tensor]) -> None:
        self._forward, self._pool = forward, torch.cuda.graph_pool_handle()
        self._warmed_up: set[Hashable] = set()
        self._graphs: OrderedDict[Hashable, tuple[Any, list[Tensor], Tensor]] = OrderedDict()

    def __call__(self, *arguments: Any) -> Tensor:
        tensors, structure = tree_flatten(arguments)
        shapes = (*(tensor.shape for tensor in tensors), *map(len, arguments[-1]))
        if shapes not in self._warmed_up:
            self._warmed_up.add(shapes)
            return self._forward(*arguments)
        if shapes not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
            with torch.cuda.graph(graph, self._pool):
                output = self._forward(*tree_unflatten(inputs, structure))
            self._graphs[shapes] = graph, inputs, output
            if len(self._graphs) > MAX_CAPTURED_STEPS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(shapes)
        graph, inputs, output = self._graphs[shapes]
        for kept, tensor in zip(inputs, tensors, strict=True):
            kept.copy_(tensor)
        graph.replay()
        return output
