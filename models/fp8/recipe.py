"""Reads and checks the FP8 options (`fp8`, `quant_config`, `calibration` and QUANT_CONFIG) before anything loads."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_ext.errors import InputError, require
from lm_eval_ext.models.fp8.calibration import BUNDLED, read_texts
from lm_eval_ext.sources.records import read_json_rows

ROUTES = {"hpu": "inc-gaudi", "cpu": "inc-cpu-emulation", "cuda": "torchao-cuda"}
DEFAULTS = {"method": "HOOKS", "observer": "maxabs", "scale_method": "maxabs_hw"}
DUMP_PATH = "./hqt_output/measure"
# These names work even where no such file exists.
PRESETS = {"maxabs_measure.json": {"mode": "MEASURE"}, "maxabs_quant.json": {"mode": "QUANTIZE"}}
_FIXED_SCALES = ("unit_scale", "hw_aligned_single_scale")


@dataclass(frozen=True)
class Recipe:
    """The FP8 work that the user asked for. `route` names the library and device, as the results file records them."""

    route: str
    # Intel Neural Compressor's configuration, without `mode` and `dump_stats_path`.
    settings: Mapping[str, Any]
    texts: tuple[str, ...]
    # True if the user chose the calibration texts. Measurements taken on other texts are then not reused.
    own_texts: bool
    # False where only measurements are wanted. The run then scores the model as it is.
    quantize: bool = True
    may_measure: bool = True
    # Where a configuration file keeps its measurements. Without one they go to the cache.
    prefix: Path | None = None

    @property
    def needs_measurements(self) -> bool:
        dynamic = str(self.settings.get("dynamic_quantization")).lower() == "true"
        fixed = str(self.settings["scale_method"]).lower() in _FIXED_SCALES
        return self.route != ROUTES["cuda"] and not (self.quantize and (dynamic or fixed))

    @property
    def selection(self) -> dict[str, Any] | None:
        """The user's `allowlist` and `blocklist`, or None if they name no layers."""
        lists = {key: self.settings.get(key) for key in ("allowlist", "blocklist")}
        return {key: it for key, it in lists.items() if isinstance(it, dict) and any(it.values())} or None


def read_recipe(kind: str, fp8: bool | None, quant_config: str | None, calibration: str | None) -> Recipe | None:
    """Returns the recipe that the options describe, or None if FP8 is off."""
    if fp8 is False and quant_config:
        raise InputError("fp8=false contradicts quant_config. Drop one of them.")
    path = None if fp8 is False else quant_config or os.environ.get("QUANT_CONFIG")
    if not (fp8 or path):
        if calibration:
            raise InputError("calibration is only used for FP8. Add fp8=true, or drop it.")
        return None
    if kind not in ROUTES:
        raise InputError(f"FP8 runs on Gaudi, CUDA and the CPU, not on {kind}.")
    if kind != "hpu":
        require("torchao", "fp8", "FP8")  # The emulation rounds with it too.
    if kind == "cuda":
        if path or calibration:
            raise InputError(
                "On CUDA, FP8 runs through torchao, which measures nothing. "
                "Use fp8=true, without quant_config, QUANT_CONFIG or calibration."
            )
        return Recipe(ROUTES[kind], DEFAULTS, (), own_texts=False)
    require("neural_compressor", "fp8", "FP8")
    texts = read_texts(Path(str(calibration)).expanduser() if calibration else BUNDLED)
    if not path:
        return Recipe(ROUTES[kind], DEFAULTS, texts, bool(calibration))
    settings = DEFAULTS | _read_config(str(path))
    measure = settings.pop("mode") == "MEASURE"
    if fp8 and measure:
        raise InputError(f"fp8=true quantizes, but {path} only measures. Drop one: fp8=true alone does both steps.")
    prefix = Path(settings.pop("dump_stats_path", DUMP_PATH)).expanduser()
    return Recipe(ROUTES[kind], settings, texts, bool(calibration), not measure, measure or bool(fp8), prefix)


def _read_config(name: str) -> dict[str, Any]:
    path = Path(name).expanduser()
    if name in PRESETS and not path.exists():
        return dict(PRESETS[name])
    rows = read_json_rows(path)
    if len(rows) != 1:
        raise InputError(f"{path} must hold one JSON object, Intel Neural Compressor's FP8 configuration.")
    settings = {key.strip().lower(): value for key, value in rows[0].fields.items()}
    settings["mode"] = rows[0].text("mode").strip().upper()
    if settings["mode"] not in ("MEASURE", "QUANTIZE"):
        raise rows[0].error(f"'mode' must be MEASURE or QUANTIZE, not {settings['mode']!r}.")
    if "dump_stats_path" in settings and not Path(rows[0].text("dump_stats_path")).name:
        raise rows[0].error(f"'dump_stats_path' must end in the start of a file name, as in {DUMP_PATH}.")
    if "observer" in settings:
        settings["observer"] = rows[0].text("observer").strip().lower()
        if settings["observer"] != "maxabs":
            raise rows[0].error("the only supported 'observer' is maxabs.")
    return settings
