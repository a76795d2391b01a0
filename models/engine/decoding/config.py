"""Merges a request's generation settings with the checkpoint's, through transformers' own code."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from lm_eval_ext.models.engine.decoding.sampler import SamplingParams

# These settings need the loop of transformers' `generate`. Each is given with the value that turns it off.
UNSUPPORTED_SETTINGS = {
    "num_beams": 1,
    "num_return_sequences": 1,
    "guidance_scale": 1,
    "penalty_alpha": 0,
    "token_healing": False,
    "dola_layers": None,
    "constraints": None,
    "force_words_ids": None,
    "stop_strings": None,
    "max_time": None,
    "watermarking_config": None,
}
# The sampler does the work of these processors of transformers for all rows at once. Each is given with the name of its
# setting in `SamplingParams`, and its own name for it.
BATCHED_PROCESSORS = {
    "RepetitionPenaltyLogitsProcessor": ("repetition_penalty", "penalty"),
    "TemperatureLogitsWarper": ("temperature", "temperature"),
    "TopKLogitsWarper": ("top_k", "top_k"),
    "TopPLogitsWarper": ("top_p", "top_p"),
    "MinPLogitsWarper": ("min_p", "min_p"),
}


@dataclass(frozen=True)
class DecodingConfig:
    """The settings of one request. `hf_config` is transformers' `GenerationConfig`."""

    model: Any
    hf_config: Any
    # The names of the settings that send this request down `hf`'s path.
    unsupported: list[str]

    @classmethod
    def resolve(cls, model: Any, settings: dict[str, Any]) -> "DecodingConfig":
        settings = dict(settings)
        if not settings["do_sample"]:
            settings.pop("temperature", None)
        config, unknown = model._prepare_generation_config(None, **settings)
        model._prepare_special_tokens(config, True, device=model.device)
        unsupported = [
            name for name, off in UNSUPPORTED_SETTINGS.items() if getattr(config, name, None) not in (None, off)
        ]
        if config.cache_implementation == "quantized":
            unsupported.append("cache_implementation")
        return cls(model, config, unsupported + list(unknown))

    @property
    def eos_token_ids(self) -> list[int]:
        ids = self.hf_config.eos_token_id
        return [] if ids is None else [ids] if isinstance(ids, int) else list(ids)

    @cached_property
    def params(self) -> SamplingParams | None:
        """The settings for the sampler, or None if some of them need transformers' own `processors`."""
        processors = self.processors(torch.zeros((1, 1), dtype=torch.int64, device=self.model.device), 1)
        names = [BATCHED_PROCESSORS.get(type(processor).__name__) for processor in processors]
        if None in names:
            return None
        return SamplingParams(
            **{name[0]: getattr(it, name[1]) for name, it in zip(names, processors, strict=True) if name}
        )

    def processors(self, prompt: torch.Tensor, max_new_tokens: int) -> Any:
        """Returns transformers' logits processors, such as penalties and top-k, for a prompt of shape `[1, length]`."""
        config = copy.copy(self.hf_config)
        config.max_length = prompt.shape[1] + max_new_tokens
        if config.min_new_tokens is not None:
            config.min_length = prompt.shape[1] + config.min_new_tokens
        return self.model._get_logits_processor(
            config,
            input_ids_seq_length=prompt.shape[1],
            encoder_input_ids=prompt,
            prefix_allowed_tokens_fn=None,
            logits_processor=[],
            device=prompt.device,
        )
