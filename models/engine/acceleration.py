"""What a device offers to speed the static layout up, and the parts of a model that it is applied to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention.block_sparse import BlockKernel, matmul_kernel
from lm_eval_ext.models.text_decoder import text_decoder

Function = Callable[..., Any]
# The most graphs that one function may be compiled to. The static layout has fewer shapes than this.
MAX_COMPILED_GRAPHS = 1024
# The most captured steps that are kept. Each holds its logits on the card.
MAX_CAPTURED_STEPS = 32
# Capturing a step on CUDA waits for the card and empties its allocator, so a shape must first come this many times.
USES_BEFORE_CAPTURE = 4


@dataclass(frozen=True)
class Acceleration:
    """`compile` is applied to each layer and to attention, and `capture` to the whole forward pass of a decode step."""

    compile: Callable[[Function], Function] | None = None
    capture: Callable[[torch.nn.Module], Callable[..., Tensor]] | None = None
    kernel: BlockKernel = matmul_kernel

    def reduced(self) -> "tuple[Acceleration, str] | None":
        """Returns what to try after a failure, and the name of what it leaves out."""
        if self.kernel is not matmul_kernel:
            return Acceleration(self.compile, self.capture), "the fused attention kernel"
        return (Acceleration(), "compilation") if self.compile else None


def compiler(backend: Any) -> Callable[[Function], Function]:
    """Returns a function that compiles another, with one graph for each shape."""
    import torch._dynamo.config as dynamo

    # These are the older names of `recompile_limit` and its total, the only ones that torch 2.6 has.
    dynamo.cache_size_limit = max(dynamo.cache_size_limit, MAX_COMPILED_GRAPHS)
    dynamo.accumulated_cache_size_limit = max(dynamo.accumulated_cache_size_limit, MAX_COMPILED_GRAPHS)
    return lambda function: torch.compile(function, backend=backend, dynamic=False)


def has_experts(module: torch.nn.Module) -> bool:
    return any(name.endswith("experts") or "Experts" in type(it).__name__ for name, it in module.named_modules())


def compiled_regions(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Yields the decoder's layers. Layers of one class share their graphs, so depth costs no compile time.

    A mixture of experts is left out of its layer, because its shapes depend on the experts that the tokens choose.
    """
    stacks = (it for it in text_decoder(model).modules() if isinstance(it, torch.nn.ModuleList))
    for layer in next(stacks, ()):
        if has_experts(layer):
            yield from (part for part in layer.children() if not has_experts(part) and [*part.parameters()])
        else:
            yield layer
