"""Faster ways through oneDNN to the same products on a CPU."""

from functools import partial

import torch
from torch import Tensor

from lm_eval_ext.models.engine.cpu import has_avx
from lm_eval_ext.models.engine.packing import Forwards

# Families whose MLP is `down(act(gate(x)) * up(x))`, and whose RMSNorm is Llama's, with nothing added.
FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3", "Granite")
# What a call costs, and what packing does, counted in rows.
CALL_COST, WORTH_PACKING = 64, 768


class _Linear:
    """Copies its weight into oneDNN's own layout once it has had enough work to pay for that."""

    def __init__(self, module: torch.nn.Linear) -> None:
        self._weight, self._bias, self._work = module.weight.detach(), module.bias, 0

    def __call__(self, inputs: Tensor, activation: str = "none") -> Tensor:
        if self._work < WORTH_PACKING:
            self._work += inputs.numel() // inputs.shape[-1] + CALL_COST
            if self._work >= WORTH_PACKING:
                self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 64)
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._weight, self._bias, activation, [], "")


def _gated(gate: _Linear, up: _Linear, down: _Linear, inputs: Tensor) -> Tensor:
    return down(gate(inputs, "swish").mul_(up(inputs)))


def _rms_norm(weight: Tensor, epsilon: float, inputs: Tensor) -> Tensor:
    """Rounds where transformers does, with fewer passes over memory."""
    wide = inputs.to(torch.float32, copy=True)
    factor = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square_().div_(len(weight)).add_(epsilon).rsqrt_()
    return weight * wide.mul_(factor).to(inputs.dtype)


@torch.no_grad()
def prepack(model: torch.nn.Module) -> Forwards:
    """Forwards over copies of the stock linear layers' weights, laid out once instead of at each call."""
    if not (torch.backends.mkldnn.is_available() and has_avx()):
        return {}
    dtypes = [torch.float32] + [torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()
    packed = {
        module: _Linear(module)
        for module in model.modules()
        if type(module) is torch.nn.Linear
        and _is_untouched(module)
        and type(module.weight) is torch.nn.Parameter
        and module.weight.dtype in dtypes
    }
    forwards: Forwards = dict(packed)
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
