"""Converts one model to FP8. Whatever can be refused is refused before the weights load."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.device import device_name, total_memory
from lm_eval_ext.models.distributed.ranks import Ranks
from lm_eval_ext.models.eval_mode import eval_mode
from lm_eval_ext.models.fp8 import cuda, inc, measurements
from lm_eval_ext.models.fp8.calibration import token_rows
from lm_eval_ext.models.fp8.recipe import Recipe
from lm_eval_ext.models.versions import installed
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.source import cache_folder

# The share of a card that weights may take while activations are measured.
USABLE_MEMORY = 0.9
_NO_LAYER = (
    "FP8 would quantize no layer of this model: none is a linear layer that {library} knows and the "
    "configuration allows. Run without FP8."
)


def working_dtype(asked: torch.dtype | None, stored: torch.dtype, kind: str) -> torch.dtype:
    """Returns the dtype of all that is not FP8. Given an unsupported one, the libraries would use bfloat16 or fail."""
    supported = (torch.bfloat16,) if kind == "cuda" else (torch.bfloat16, torch.float32)
    if asked not in (None, *supported):
        raise InputError(f"FP8 does not work with dtype={_dtype_name(asked)} here. Use dtype=bfloat16.")
    if asked is None and stored not in supported:
        log.warning("FP8 needs bfloat16, so this %s checkpoint is loaded as bfloat16.", _dtype_name(stored))
        return torch.bfloat16
    return asked or stored


class Conversion:
    """The three stages of FP8: check the request, find stored measurements, then measure and quantize."""

    def __init__(self, recipe: Recipe, device: torch.device, ranks: Ranks, dtype: torch.dtype, meta_model: Any) -> None:
        """Checks the request against `meta_model`, which is the model on the meta device, without weights."""
        self.recipe, self.device, self.ranks, self.dtype = recipe, device, ranks, dtype
        self.weight_bytes = sum(parameter.numel() for parameter in meta_model.parameters()) * dtype.itemsize
        self.measured: measurements.Measurements | None = None
        if device.type == "cuda":
            if ranks.tensor_parallel:
                raise InputError("torchao cannot quantize DeepSpeed's layers. On CUDA, use FP8 or tensor parallelism.")
            cuda.check_card(device)
            self.library = f"torchao {installed('torchao')}"
            return
        inc.import_library(device.type)
        self.library = f"neural-compressor {installed('neural-compressor')}"
        self.settings = inc.complete_settings(recipe.settings, device.type, dtype, meta_model)
        inc.check_settings(self.settings)
        if recipe.needs_measurements:
            self._check_memory()

    def _check_memory(self) -> None:
        """Refuses a model that is too large to measure. Stored measurements would need the same cards."""
        usable_bytes = total_memory(self.device) * USABLE_MEMORY
        size = f"Measuring for FP8 needs the model in {_dtype_name(self.dtype)}, {self.weight_bytes / 2**30:.0f} GiB"
        if self.device.type == "cpu" and self.weight_bytes > usable_bytes:
            raise InputError(f"{size}, and this host has room for {usable_bytes / 2**30:.0f} GiB.")
        if (needed := math.ceil(self.weight_bytes / usable_bytes)) > self.ranks.shards:
            raise InputError(
                f"{size}, and a {device_name(self.device)} card has room for {usable_bytes / 2**30:.0f} GiB. "
                f"It needs at least {needed} cards: add tensor_parallel={needed}, or more, to --model_args."
            )

    def find_measurements(self, model: Mapping[str, Any]) -> None:
        """Loads the stored measurements for `model`, which names its weights and classes, if every rank has its own."""
        shard = self.ranks.rank if self.ranks.tensor_parallel else 0
        identity = {**model, "dtype": _dtype_name(self.dtype), "device": device_name(self.device)}
        identity |= {"world_size": self.ranks.shards, "rank": shard, "library": self.library}
        self.manifest = identity | {"calibration": digest(self.recipe.texts), "texts": len(self.recipe.texts)}
        cached = cache_folder() / f"fp8-{measurements.FORMAT}" / digest(self.manifest | {"rank": None}) / "measure"
        self.path = measurements.file_path(self.recipe.prefix or cached, shard, self.ranks.shards)
        problem = None if self.recipe.quantize else "Measurements were asked for."
        if self.recipe.quantize:
            try:
                wanted = self.manifest if self.recipe.own_texts else identity
                self.measured = measurements.load(self.path, wanted, self.recipe.selection)
            except measurements.Unusable as error:
                problem = str(error)
        if not (problem := next(filter(None, self.ranks.gather(problem)), None)):
            log.info("FP8: reusing the measurements in %s.", self.path.parent)
            return
        self.measured = None
        if not self.recipe.may_measure:
            raise InputError(
                f"{problem} To measure, add fp8=true to --model_args, or first run this command with "
                "quant_config=maxabs_measure.json (or your own MEASURE file with the same dump_stats_path)."
            )
        measurements.check_writable(self.path)

    def apply(self, lm: Any, end_step: Callable[[], None]) -> dict[str, Any] | None:
        """Measures if need be, then quantizes. Returns details for the results file, or None if it only measured."""
        model = lm.model
        if self.recipe.needs_measurements and self.measured is None:
            log.info("FP8: measuring on %d texts, into %s.", len(self.recipe.texts), self.path.parent)
            data = inc.measure(model, self.settings, lambda: self._calibrate(lm, end_step))
            if data is None:
                raise InputError(_NO_LAYER.format(library=self.library))
            self.measured = measurements.store(self.path, data, self.manifest | {"selection": self.recipe.selection})
        if not self.recipe.quantize:
            log.warning("FP8: measured only. This run's scores are those of the %s model.", _dtype_name(self.dtype))
            return None
        linear = sum("Linear" in type(layer).__name__ and hasattr(layer, "weight") for layer in model.modules())
        if self.device.type == "cuda":
            layers, record = cuda.quantize(model, self.device), {}
        else:
            layers = inc.quantize(model, self.settings, self.measured.data if self.measured else None)
            record = {"scale_method": self.settings["scale_method"], "settings": digest(self.settings)}
        if not layers:
            raise InputError(_NO_LAYER.format(library=self.library))
        if self.measured:
            record |= {key: self.measured.manifest[key] for key in ("calibration", "texts")}
        log.info("FP8: %d layers quantized (%s); the model has %d linear layers.", layers, self.recipe.route, linear)
        if self.device.type == "cpu":
            log.warning("FP8 is emulated on the CPU: it is slow, and its scores are not Gaudi's.")
        return {"library": self.library, "layers": layers, "linear_layers": linear, **record}

    @torch.no_grad()
    def _calibrate(self, lm: Any, end_step: Callable[[], None]) -> None:
        with eval_mode(lm.model):
            for row in token_rows(self.recipe.texts, lm.tokenizer, lm.max_length):
                tokens = torch.tensor([row], device=lm.model.device)
                lm.model(input_ids=tokens, **({"decoder_input_ids": tokens} if lm.backend == "seq2seq" else {}))
                end_step()


def _dtype_name(dtype: torch.dtype | None) -> str:
    return str(dtype).removeprefix("torch.")
