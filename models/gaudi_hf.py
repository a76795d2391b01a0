"""`--model gaudi_hf`: lm-eval's `hf` model for Gaudi, CUDA and CPU.

The constructor works in a fixed order. It sets the environment, joins the ranks and checks the options. Then it
downloads, loads, shards, quantizes, moves and compiles the model.
"""

import copy
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from lm_eval.models.utils_hf import get_dtype
from lm_eval.utils import simple_parse_args_string

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.device import KINDS, choose, device_name
from lm_eval_ext.models.distributed import sharding
from lm_eval_ext.models.distributed.ranks import Ranks, join
from lm_eval_ext.models.engine.acceleration import Acceleration
from lm_eval_ext.models.eval_mode import eval_mode
from lm_eval_ext.models.fp8.recipe import read_recipe
from lm_eval_ext.models.hpu import buckets, execution, optimum_habana
from lm_eval_ext.models.hpu.environment import set_gaudi_environment
from lm_eval_ext.models.loading import checkpoint
from lm_eval_ext.models.loading.default import default_model
from lm_eval_ext.models.loading.file_hash import file_hash
from lm_eval_ext.models.loading.litgpt import as_transformers
from lm_eval_ext.models.vision.lm import VisionLM
from lm_eval_ext.sources.digests import digest

if TYPE_CHECKING:
    from lm_eval_ext.models.fp8.conversion import Conversion

# These arguments of `hf` place or load the weights in their own way.
_OWN_PLACEMENT = ("parallelize", "device_map")
_OWN_LOADING = ("autogptq", "gptqmodel", "gguf_file", "load_in_4bit", "load_in_8bit", "quantization_config", "variant")


class GaudiHF(VisionLM):
    """The model class. It takes the arguments of `hf`, and those that docs/model.md describes."""

    accelerator: Any

    def __init__(
        self,
        pretrained: Any = None,
        device: str | None = None,
        *,
        fp8: bool | None = None,
        quant_config: str | None = None,
        calibration: str | None = None,
        tensor_parallel: int | None = None,
        hpu_mode: str | None = None,
        optimum: bool = False,
        **arguments: Any,
    ) -> None:
        for option, value in (("fp8", fp8), ("optimum", optimum)):
            if value not in (None, True, False):
                raise InputError(f"{option} must be true or false, not {value!r}.")
        if arguments.get("tp_plan"):
            raise InputError("gaudi_hf splits models with DeepSpeed. Use tensor_parallel=N in place of tp_plan.")
        if pretrained is None:
            pretrained = default_model()
        loads_by_name = isinstance(pretrained, str | Path)
        self.model_name = str(pretrained) if loads_by_name else pretrained.name_or_path
        mode = set_gaudi_environment(hpu_mode)
        self.target = choose(device) if loads_by_name else pretrained.device
        kind = self.target.type
        if hpu_mode and kind != "hpu":
            raise InputError(f"hpu_mode needs a Gaudi card, and this run is on {kind}. Run `lm-eval-ext doctor`.")
        self.hpu_mode = mode if kind == "hpu" else None
        self.optimum = bool(optimum)
        self.fp8_details: dict[str, Any] | None = None
        self._recipe = read_recipe(kind, None if fp8 is None else bool(fp8), quant_config, calibration)
        if not loads_by_name and (self._recipe or optimum or tensor_parallel not in (None, 1)):
            raise InputError("FP8, optimum and tensor_parallel load the model themselves. Pass its name or folder.")
        self.ranks = join(kind, tensor_parallel) if loads_by_name else Ranks()
        if kind in ("cuda", "xpu") and (self.ranks.size > 1 or self.target.index is None):
            self.target = torch.device(kind, self.ranks.local_rank)
        # Weights that will be sharded or quantized are first loaded on the host, mapped from their files.
        self._transforms_weights = bool(self._recipe or self.ranks.tensor_parallel)
        self._refuse_conflicts(arguments)
        self._load_device = "cpu" if self._transforms_weights or kind == "hpu" else str(self.target)
        self._conversion: Conversion | None = None
        log.info("gaudi_hf runs on %s (%s).", self.target, KINDS.get(kind, kind))
        if optimum:
            optimum_habana.adapt_transformers(kind)
            arguments["engine"] = False
            self.SUPPORTS_GRAMMAR = False
        if self.hpu_mode and not arguments.get("layout"):
            arguments["layout"] = "static"
        if self.hpu_mode and self._recipe:
            execution.before_loading_fp8(self.hpu_mode, str(self._recipe.settings["scale_method"]))

        # `hf` leaves a model that it is given in eval mode, which would switch off dropout in its owner's training.
        with nullcontext() if loads_by_name else eval_mode(pretrained):
            super().__init__(
                as_transformers(self.model_name) if loads_by_name else pretrained, device=self._load_device, **arguments
            )

        # `hf` has tied the weights by now. Tying them later would undo the sharding and quantization.
        if loads_by_name:
            self._shard_quantize_and_move()
        self.ranks.leave_writing_to_rank_zero()

    @classmethod
    def create_from_arg_obj(
        cls, arg_dict: Mapping[str, Any], additional_config: Mapping[str, Any] | None = None
    ) -> "GaudiHF":
        """Builds the model. `--model_args` wins over the device and batch size that lm-eval always adds."""
        defaults = {key: value for key, value in (additional_config or {}).items() if value is not None}
        return cls(**{**defaults, **arg_dict})

    @classmethod
    def create_from_arg_string(cls, arg_string: str, additional_config: Mapping[str, Any] | None = None) -> "GaudiHF":
        return cls.create_from_arg_obj(simple_parse_args_string(arg_string), additional_config)

    def _refuse_conflicts(self, arguments: Mapping[str, Any]) -> None:
        placed_here = self._transforms_weights or self.hpu_mode or self.ranks.size > 1
        for option in (*(_OWN_PLACEMENT if placed_here else ()), *(_OWN_LOADING if self._transforms_weights else ())):
            if arguments.get(option):
                others = "FP8 or tensor parallelism" if self._transforms_weights else "Gaudi or a launcher"
                raise InputError(f"{option} cannot be combined with {others}. Drop it.")

    def _get_accelerate_args(self, **arguments: Any) -> dict[str, Any]:
        if any(map(arguments.get, _OWN_PLACEMENT)):
            return super()._get_accelerate_args(**arguments)
        return {"device_map": {"": self._load_device}}

    def _create_model(self, pretrained: str, dtype: Any = "auto", **arguments: Any) -> None:
        """Runs the last checks and loads the weights. `hf` calls this once it has the config and the tokenizer."""
        self._dtype = None if dtype in (None, "auto") else get_dtype(dtype)
        if self._transforms_weights and arguments.get("quantization_config"):
            raise InputError(f"{self.model_name} is already quantized. FP8 and tensor parallelism need its original.")
        if self.ranks.tensor_parallel:
            sharding.check(self.config, self.ranks.size)
        if self._recipe:
            self._plan_fp8(arguments.get("trust_remote_code"))
        adapters = [str(arguments[key]) for key in ("peft", "delta") if arguments.get(key)]
        measures = self._recipe and self._recipe.needs_measurements
        if measures or (self.ranks.size > 1 and not any(map(arguments.get, _OWN_LOADING))):
            with self.ranks.first_on_each_node():
                files = checkpoint.files(pretrained, arguments)
                files += [path for name in adapters for path in checkpoint.files(name, arguments | {"subfolder": ""})]
                hashes = [file_hash(path) for path in files] if measures else []
            if self._conversion and measures:
                # Arguments that `hf` does not know override the configuration, as `rope_theta` does.
                overrides = {key: repr(value) for key, value in arguments.items() if hasattr(self.config, key)}
                classes = "optimum-habana" if self.optimum else "transformers"
                self._conversion.find_measurements({"weights": digest([hashes, overrides]), "classes": classes})
        # A cast copies every weight, so each rank casts only its own shard, later. Float32 is cast at once, because it
        # serves exact comparisons.
        cast_later = self.ranks.tensor_parallel and not adapters and self._dtype != torch.float32
        super()._create_model(pretrained, dtype="auto" if cast_later else self._dtype or dtype, **arguments)
        if self._transforms_weights and arguments.get("peft"):
            self._model = self.model.merge_and_unload()

    def _plan_fp8(self, trust_remote_code: bool | None) -> None:
        from lm_eval_ext.models.fp8.conversion import Conversion, working_dtype

        assert self._recipe
        written = self.config.to_dict()
        stored = get_dtype(written.get("dtype") or written.get("torch_dtype") or "bfloat16")
        self._dtype = working_dtype(self._dtype, stored, self.target.type)
        with torch.device("meta"):
            meta_model = self.AUTO_MODEL_CLASS.from_config(
                copy.deepcopy(self.config), trust_remote_code=trust_remote_code
            )
        self._conversion = Conversion(self._recipe, self.target, self.ranks, self._dtype, meta_model)

    def _shard_quantize_and_move(self) -> None:
        # `hf`'s own setup is dropped: it takes any launcher for data parallelism, numbers ranks by node, and ignores
        # ranks on the CPU.
        if hasattr(self, "accelerator"):
            del self.accelerator
            self._device = self.model.device
        is_sharded = self.ranks.tensor_parallel
        self._rank, self._world_size = (0, 1) if is_sharded else (self.ranks.rank, self.ranks.size)
        self._parameter_count = sum(parameter.numel() for parameter in self.model.parameters())
        if is_sharded:
            sharding.shard(self.model, self.ranks, self.target.type, self._dtype or self.model.dtype)
            if self.hpu_mode == "lazy":
                execution.end_steps_before_all_reduce()
        if self._conversion:
            self.fp8_details = self._conversion.apply(self, lambda: execution.end_step(self.hpu_mode))
        if self._transforms_weights or self.hpu_mode:
            self.model.to(self.target)
            self._device = self.model.device
        if self.hpu_mode and self.fp8_details:
            execution.after_quantizing(self.model)
        if self.hpu_mode and self.optimum:
            optimum_habana.accelerate(self.model, self.hpu_mode)

    def acceleration(self) -> Acceleration:
        return execution.acceleration(self.hpu_mode) if self.hpu_mode else super().acceleration()

    def release(self) -> None:
        super().release()
        if self.optimum and self.hpu_mode == "lazy":
            self.model.clear_cache()  # Its captured graphs point at weights that may be about to move.

    def _model_call(self, inps: torch.Tensor, **arguments: Any) -> torch.Tensor:
        if self.hpu_mode and self.backend == "causal":
            return buckets.padded_logits(super()._model_call, inps, self.max_length)
        return super()._model_call(inps, **arguments)

    def _model_generate(self, context: torch.Tensor, max_length: int, stop: list[str], **settings: Any) -> torch.Tensor:
        if self.optimum:
            return optimum_habana.generate(self, context, max_length, **settings)
        return super()._model_generate(context, max_length, stop, **settings)

    @property
    def tensor_ranks(self) -> Ranks:
        return self.ranks if self.ranks.tensor_parallel else Ranks()

    def all_gather(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.world_size == 1:
            return tensor
        return torch.cat(self.ranks.gather(torch.atleast_1d(tensor.cpu())))

    def gather_object(self, obj: Any, dst: int = 0) -> list[Any] | None:
        if self.world_size == 1:
            return [obj]
        gathered = [None] * self.world_size if self.rank == dst else None
        torch.distributed.gather_object(obj, gathered, dst=dst, group=self.ranks.group)
        return gathered

    def barrier(self) -> None:
        if self.world_size > 1:
            self.ranks.wait()

    def describe(self) -> dict[str, Any]:
        """Returns the model's settings, as the results file records them."""
        parallelism = "tensor" if self.ranks.tensor_parallel else "data"
        return super().describe() | {
            "model": self.model_name,
            "device": self.target.type,
            "device_name": device_name(self.target),
            "hpu_mode": self.hpu_mode,
            "optimum": self.optimum,
            "fp8": self._recipe.route if self._recipe and self.fp8_details else None,
            "fp8_details": self.fp8_details,
            "world_size": self.ranks.size,
            "parallelism": parallelism if self.ranks.size > 1 else None,
        }

    def fingerprint(self) -> dict[str, Any]:
        described = self.describe()
        keys = ("device_name", "hpu_mode", "optimum", "fp8", "fp8_details")
        return super().fingerprint() | {key: described[key] for key in keys} | {"shards": self.ranks.shards}

    def get_model_info(self) -> dict[str, Any]:
        """Returns what `hf` records of a model, but with the commits that were loaded, and without asking the Hub."""
        sources = {"model_sha": self.pretrained, "peft_sha": self.peft, "delta_sha": self.delta}
        return {
            "model_num_parameters": getattr(self, "_parameter_count", None) or self.model.num_parameters(),
            "model_dtype": self.model.dtype,
            "model_revision": self.revision,
            **{key: checkpoint.commit(name, self.revision) for key, name in sources.items() if name},
            "gaudi_hf": self.describe(),
        }
