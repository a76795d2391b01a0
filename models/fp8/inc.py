"""Quantizes with Intel Neural Compressor (INC): real FP8 on Gaudi, and an emulation on the CPU.

The library only ever works in a scratch folder, so it can neither find stale scales nor move stored files aside.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.fp8.measurements import file_path
from lm_eval_ext.models.text_decoder import text_decoder
from lm_eval_ext.models.versions import installed

_PRECISIONS = {torch.bfloat16: "bf16", torch.float32: "fp32"}
_SHARDED_LAYERS = ("LinearLayer", "LinearAllreduce")


def import_library(kind: str) -> None:
    """Imports Neural Compressor for one kind of device. The library cannot change its device afterwards."""
    os.environ["INC_TARGET_DEVICE"] = kind
    os.environ.setdefault("LOGLEVEL", "ERROR")
    import neural_compressor.torch.quantization  # noqa: F401

    if kind == "cpu":
        from neural_compressor.torch.algorithms.fp8_quant._core import patching_common as tables

        # On the CPU it leaves DeepSpeed's layers out of its table, though their patches work.
        known = tables._mod_default_dict
        tables.mod_default_dict.update({name: known[name] for name in _SHARDED_LAYERS if name in known})


def complete_settings(settings: Mapping[str, Any], kind: str, dtype: torch.dtype, model: Any) -> dict[str, Any]:
    """Returns the user's settings, together with those that this device and model need."""
    names = {part: re.escape(name) for name, part in model.named_modules()}
    # Rounding the output layer and experts' routers costs the most accuracy and saves the least.
    blocked = [r"\.(gate|router)$", f"^{names.get(model.get_output_embeddings(), 'lm_head')}$"]
    if decoder := names[text_decoder(model)]:
        blocked.append(f"^(?!{decoder}\\.)")  # Calibrating on text does not measure a vision tower.
    emulation = {"use_qdq": True, "device_for_scales": "GAUDI3"} if kind == "cpu" else {}
    needed = {
        "hp_dtype": _PRECISIONS[dtype],
        # Otherwise a layer that the calibration never reached fails at its first call.
        "ignore_modules_wo_measures": True,
        "seperate_measure_files": False,
    }
    return {"blocklist": {"names": blocked}, **emulation, **settings, **needed}


def check_settings(settings: Mapping[str, Any]) -> None:
    """Has the installed library parse the settings, so that it objects before the weights have loaded."""
    from neural_compressor.torch.algorithms.fp8_quant._quant_common.quant_config import Fp8cfg

    try:
        with _config(settings, "QUANTIZE") as (config, _):
            Fp8cfg.parse(json.loads(Path(config.json_file).read_text(encoding="utf-8")))
        for key in ("allowlist", "blocklist"):
            for pattern in settings.get(key, {}).get("names", ()):
                re.compile(pattern)
    except (AttributeError, KeyError, TypeError, ValueError, re.error) as error:
        raise InputError(
            f"Intel Neural Compressor {installed('neural-compressor')} cannot use this FP8 configuration: {error}\n"
            "Mend the file, and check with `lm-eval-ext doctor` that this version suits the driver."
        ) from error


def measure(model: Any, settings: Mapping[str, Any], calibrate: Callable[[], None]) -> bytes | None:
    """Returns the activation ranges seen during `calibrate`, or None if no layer qualifies. The model is restored."""
    from neural_compressor.torch.algorithms.fp8_quant import restore_patched_module
    from neural_compressor.torch.quantization import finalize_calibration, prepare

    with _config(settings, "MEASURE") as (config, path):
        prepare(model, config)
        if not patched_layers(model):
            return None
        calibrate()
        finalize_calibration(model)
        restore_patched_module(model)
        # With these left on the model, `convert` would use this configuration and not its own.
        for attribute in ("is_prepared", "quantizer", "quant_config"):
            vars(model).pop(attribute, None)
        return path.read_bytes()


def quantize(model: Any, settings: Mapping[str, Any], measured: bytes | None) -> int:
    """Quantizes the model in place, and returns the number of layers quantized."""
    from neural_compressor.torch.quantization import convert

    with _config(settings, "QUANTIZE") as (config, path):
        if measured:
            path.write_bytes(measured)
        convert(model, config)
    return patched_layers(model)


def patched_layers(model: torch.nn.Module) -> int:
    return sum(type(module).__name__.startswith("Patched") for module in model.modules())


@contextmanager
def _config(settings: Mapping[str, Any], mode: str) -> Iterator[tuple[Any, Path]]:
    from neural_compressor.torch.quantization import FP8Config

    with TemporaryDirectory(prefix="lm-eval-ext-fp8-") as scratch:
        file, prefix = Path(scratch, "config.json"), Path(scratch, "measure")
        file.write_text(json.dumps({**settings, "mode": mode, "dump_stats_path": str(prefix)}), encoding="utf-8")
        yield FP8Config.from_json_file(str(file)), file_path(prefix, 0, 1)
