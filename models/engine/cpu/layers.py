"""Faster ways through oneDNN to the same products on a CPU."""

from functools import partial

import torch
from torch import Tensor

from lm_eval_ext.models.engine.packing import Forwards

# A weight in oneDNN's own layout, and its bias.
Packed = tuple[Tensor, Tensor | None]
# Families whose MLP is `down(act(gate(x)) * up(x))`, and whose RMSNorm is Llama's, with nothing added.
FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3", "Granite")


def _linear(packed: Packed, inputs: Tensor, activation: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(inputs, *packed, activation, [], "")


def _gated(gate: Packed, up: Packed, down: Packed, inputs: Tensor) -> Tensor:
    return _linear(down, _linear(gate, inputs, "swish").mul_(_linear(up, inputs)))


def _rms_norm(weight: Tensor, epsilon: float, inputs: Tensor) -> Tensor:
    """Rounds where transformers does, with fewer passes over memory."""
    wide = inputs.to(torch.float32, copy=True)
    factor = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square_().div_(len(weight)).add_(epsilon).rsqrt_()
    return weight * wide.mul_(factor).to(inputs.dtype)


@torch.no_grad()
def prepack(model: torch.nn.Module) -> Forwards:
    """Forwards over copies of the stock linear layers' weights, laid out once instead of at each call."""
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return {}
    dtypes = [torch.float32] + [torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()
    packed = {
        module: (torch.ops.mkldnn._reorder_linear_weight(module.weight.detach(), 64), module.bias)
        for module in model.modules()
        if type(module) is torch.nn.Linear
        and _is_untouched(module)
        and type(module.weight) is torch.nn.Parameter
        and module.weight.dtype in dtypes
    }
    forwards: Forwards = {module: partial(_linear, weights) for module, weights in packed.items()}
    for module in filter(_is_untouched, model.modules()):
        name = type(module).__name__ if type(module).__module__.startswith("transformers.models.") else ""
        if name in [f"{family}RMSNorm" for family in FAMILIES]:
            forwards[module] = partial(_rms_norm, module.weight, module.variance_epsilon)
        elif name in [f"{family}MLP" for family in FAMILIES]:
            parts = [packed.get(part) for part in (module.gate_proj, module.up_proj, module.down_proj)]
            if all(parts) and type(module.act_fn).__name__ in ("SiLU", "SiLUActivation"):
                forwards[module] = partial(_gated, *filter(None, parts))
    return forwards


def _is_untouched(module: torch.nn.Module) -> bool:
    return "forward" not in vars(module) and not module._forward_hooks and not module._forward_pre_hooks
