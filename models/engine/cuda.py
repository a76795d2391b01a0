"""Speeds the static layout up on CUDA, with torch's compiler, FlexAttention and CUDA graphs."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as flex
from torch.utils._pytree import tree_flatten, tree_unflatten

from lm_eval_ext.models.engine.acceleration import MAX_CAPTURED_STEPS, USES_BEFORE_CAPTURE, Acceleration, compiler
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
    """Runs a forward pass as it is when its shapes are new, and as a CUDA graph once they have come a few times.

    A graph reuses its output tensor, and the graphs share their working memory.
    """

    def __init__(self, forward: Callable[..., Tensor]) -> None:
        self._forward, self._pool = forward, torch.cuda.graph_pool_handle()
        self._uses: Counter[Hashable] = Counter()
        self._graphs: OrderedDict[Hashable, tuple[Any, list[Tensor], Tensor]] = OrderedDict()

    def __call__(self, *arguments: Any) -> Tensor:
        # A graph records the current device's work only. A failed capture would leave its own stream as the current.
        with torch.cuda.device(arguments[0].device), torch.cuda.stream(torch.cuda.current_stream()):
            return self._run(arguments)

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        """The stream of every capture. A pool's memory is reused only on the stream that it was allocated on."""
        return torch.cuda.Stream()

    def _run(self, arguments: tuple[Any, ...]) -> Tensor:
        tensors, structure = tree_flatten(arguments)
        shapes = (*(tensor.shape for tensor in tensors), *map(len, arguments[-1]))
        self._uses[shapes] += 1
        if self._uses[shapes] <= USES_BEFORE_CAPTURE:
            return self._forward(*arguments)
        if shapes not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
            with torch.cuda.graph(graph, self._pool, self._stream):
                output = self._forward(*tree_unflatten(inputs, structure))
            self._graphs[shapes] = graph, inputs, output
            if len(self._graphs) > MAX_CAPTURED_STEPS:
                del self._uses[self._graphs.popitem(last=False)[0]]
        self._graphs.move_to_end(shapes)
        graph, inputs, output = self._graphs[shapes]
        for kept, tensor in zip(inputs, tensors, strict=True):
            kept.copy_(tensor)
        graph.replay()
        return output
