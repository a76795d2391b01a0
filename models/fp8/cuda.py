"""Quantizes to FP8 on CUDA with torchao. It computes scales for each row of input, so nothing is measured."""

from typing import Any

import torch

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.text_decoder import text_decoder

OLDEST_CAPABILITY = (8, 9)
# Without a floor, a row of zeros gets a scale of zero and becomes NaN.
SMALLEST_RANGE = 1e-12


def check_card(device: torch.device) -> None:
    """Refuses a card without FP8 arithmetic."""
    if (found := torch.cuda.get_device_capability(device)) < OLDEST_CAPABILITY:
        raise InputError(
            f"FP8 needs CUDA compute capability 8.9 or more (L4, L40, H100), and this card has {found[0]}.{found[1]}."
        )


def quantize(model: Any, device: torch.device) -> int:
    """Moves the linear layers to the card and quantizes them one at a time. Returns the number quantized."""
    from torchao import quantization

    head = model.get_output_embeddings()
    # torchao would skip other sizes in silence.
    layers = {
        layer
        for layer in text_decoder(model).modules()
        if type(layer) is torch.nn.Linear and layer is not head and not any(size % 16 for size in layer.weight.shape)
    }
    config = quantization.Float8DynamicActivationFloat8WeightConfig(
        granularity=quantization.PerRow(), activation_value_lb=SMALLEST_RANGE
    )
    for layer in layers:
        quantization.quantize_(layer.to(device), config)
    return sum(type(layer.weight) is not torch.nn.Parameter for layer in layers)
