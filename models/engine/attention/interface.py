"""Registers the engine with transformers' `AttentionInterface`, so that a model's layers call it to attend."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from lm_eval_ext.models.engine.model_runner import ModelRunner

NAME = "lm_eval_ext"
NO_WINDOW = 1 << 30
Positions = TypeVar("Positions", np.ndarray, Tensor)


@dataclass(frozen=True)
class Reach:
    """How far back a layer's queries attend: over a sliding window, and to the start of their chunk of positions."""

    window: int = NO_WINDOW
    chunk: int = NO_WINDOW

    def first_visible(self, positions: Positions) -> Positions:
        """Returns the first position that a query at each of `positions` attends to."""
        return positions - (positions % self.chunk).clip(0, self.window - 1)


@dataclass(frozen=True)
class QueryTemperature:
    """Llama 4's growth of queries with their position. The model itself would take a query's row for its position."""

    floor_scale: float
    attn_scale: float

    def __call__(self, query: Tensor, positions: Tensor) -> Tensor:
        factors = ((positions.float() + 1) / self.floor_scale).floor().log1p() * self.attn_scale + 1
        return (query * factors[:, None]).to(query.dtype)


@dataclass(frozen=True)
class AttentionVariant:
    """How one layer attends. `sinks` has a score for each query head, which takes a share of its softmax."""

    scale: float
    reach: Reach
    softcap: float | None
    sinks: Tensor | None = None
    temperature: QueryTemperature | None = None


# A compiled layer's graph ends here and resumes afterwards, so that its shapes do not depend on those of attention.
@torch.compiler.disable
def dispatch(
    module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Passes a layer's attention call to the step that is running."""
    options |= {"attention_mask": attention_mask, "module": module}
    return module.config._engine_runner.attention(query, key, value, options), None


AttentionInterface.register(NAME, dispatch)


@contextmanager
def engine_attention(runner: ModelRunner) -> Iterator[None]:
    """Makes the text decoder attend through `dispatch` for the block. A vision tower keeps its own attention.

    Modules may hold copies of the config, so each copy is switched. The config also carries the model runner, because
    not every model passes keyword arguments down to its attention function.
    """
    model = runner.model
    text = type(model.config.get_text_config())
    found = (vars(module).get("config") for module in model.modules())
    before = {id(config): (config, config._attn_implementation) for config in found if isinstance(config, text)}
    # `QueryTemperature` does the work of this switch.
    tuned = [module for module in model.modules() if vars(module).get("attn_temperature_tuning")]
    try:
        for module in tuned:
            vars(module)["attn_temperature_tuning"] = False
        for config, _ in before.values():
            vars(config).update(_attn_implementation_internal=NAME, _engine_runner=runner)
        yield
    finally:
        for module in tuned:
            vars(module)["attn_temperature_tuning"] = True
        for config, name in before.values():
            config._attn_implementation_internal = name
            vars(config).pop("_engine_runner", None)
