"""Faster forward passes for unmodified transformers layers, through oneDNN and the compiled kernels."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention import interface
from lm_eval_ext.models.engine.cpu import has_avx, load_kernels
from lm_eval_ext.models.engine.model_runner import ForwardOverrides

# These classes compute exactly what the functions below do. The self-check at start-up confirms that.
FAMILIES = re.compile(r"(?:Llama|Mistral|Qwen2|Qwen3|SmolLM3|Granite)(MLP|RMSNorm|Attention)")
# The fixed cost of a call, and the work after which prepacking a weight pays, both counted in rows.
CALL_COST, WORTH_PACKING = 64, 768


class _PrepackedLinear:
    """A linear layer that copies its weight into oneDNN's layout once it has done enough work to pay for the copy."""

    def __init__(self, module: torch.nn.Linear) -> None:
        self._weight, self._bias, self._work = module.weight.detach(), module.bias, 0

    def __call__(self, inputs: Tensor, activation: str = "none") -> Tensor:
        if self._work < WORTH_PACKING:
            self._work += inputs.numel() // inputs.shape[-1] + CALL_COST
            if self._work >= WORTH_PACKING:
                self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 64)
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._weight, self._bias, activation, [], "")


def _gated_mlp(gate: _PrepackedLinear, up: _PrepackedLinear, down: _PrepackedLinear, inputs: Tensor) -> Tensor:
    return down(gate(inputs, "swish").mul_(up(inputs)))


def _attention(
    module: Any, rotate: Callable[..., Tensor], hidden_states: Tensor, position_embeddings: Any, **options: Any
) -> tuple[Tensor, None]:
    shape = (1, hidden_states.shape[1], -1, module.head_dim)
    query, key, value = (it(hidden_states).view(shape) for it in (module.q_proj, module.k_proj, module.v_proj))
    if hasattr(module, "q_norm"):
        query, key = module.q_norm(query), module.k_norm(key)
    query, key = (rotate(it, *position_embeddings).transpose(1, 2) for it in (query, key))
    output, _ = interface.dispatch(module, query, key, value.transpose(1, 2), None)
    return module.o_proj(output.flatten(2)), None


@torch.no_grad()
def prepack(model: torch.nn.Module) -> ForwardOverrides:
    """Returns a faster forward pass for each layer that has one. Those of linear layers keep a copy of the weight."""
    if not (torch.backends.mkldnn.is_available() and has_avx()):
        return {}
    forwards: ForwardOverrides = {}
    kernels = load_kernels()
    # Children come first, because a layer is replaced only if all its parts that have weights are.
    for module in filter(_is_stock, reversed([*model.modules()])):
        parts = {name: forwards.get(part) for name, part in module.named_children() if [*part.parameters()]}
        if all(parts.values()) and (forward := _fast_forward(module, parts, kernels)):
            forwards[module] = forward
    return forwards


def _fast_forward(module: Any, parts: dict[str, Any], kernels: Any) -> Callable[..., Any] | None:
    kind = type(module)
    found = kind.__module__.startswith("transformers.models.") and FAMILIES.fullmatch(kind.__name__)
    role = found[1] if found else None
    if kind is torch.nn.Linear:
        return _PrepackedLinear(module)
    if role == "MLP" and type(module.act_fn).__name__ in ("SiLU", "SiLUActivation"):
        return partial(_gated_mlp, parts["gate_proj"], parts["up_proj"], parts["down_proj"])
    if role == "RMSNorm" and kernels and len(module.weight) % kernels.LANES == 0:
        return partial(kernels.rms_norm, module.weight, module.variance_epsilon)
    if role == "Attention" and kernels and module.head_dim % (2 * kernels.LANES) == 0:
        return partial(_attention, module, kernels.rotate) if getattr(module, "use_rope", True) else None
    return None


def _is_stock(module: torch.nn.Module) -> bool:
    """Returns whether a module has ordinary CPU weights, no hooks and its class's own forward pass."""
    dtypes = [torch.float32] + [torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()
    weights = module.parameters(recurse=False)
    is_plain = all(type(it) is torch.nn.Parameter and it.is_cpu and it.dtype in dtypes for it in weights)
    return is_plain and "forward" not in vars(module) and not module._forward_hooks and not module._forward_pre_hooks
