"""Checks, names and loads the lm-eval model that serves as a judge."""

import inspect
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from lm_eval.api.registry import get_model, model_registry
from lm_eval.utils import simple_parse_args_string

from lm_eval_ext.api import Judge
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends import default_batch_size
from lm_eval_ext.runner.backends.vllm_engine import refuse_data_parallel
from lm_eval_ext.runner.redaction import keys_in, redact

# The arguments that say which model rates. No others reach the results.
IDENTITY = (
    *("pretrained", "model", "revision", "subfolder", "peft", "delta", "gguf_file", "enable_thinking"),
    *("dtype", "fp8", "quantization", "load_in_8bit", "load_in_4bit"),
)
WEIGHTS = ("*.safetensors", "*.bin", "*.gguf", "*.pt")


class JudgeModel:
    def __init__(self, judge: Judge) -> None:
        self.kind = judge.model
        given = judge.model_args
        self.arguments: dict[str, Any] = simple_parse_args_string(given) if isinstance(given, str) else dict(given)
        named = (f"{name}={self.arguments[name]}" for name in IDENTITY if name in self.arguments)
        self.name = redact(",".join([self.kind, *named]))
        self.keys = keys_in(self.arguments)

    @property
    def remote(self) -> bool:
        return self._is_a("TemplateAPI")

    def check(self) -> None:
        # Model classes pass unknown arguments on or drop them, so a slip shows late or never.
        constructors = [vars(base)["__init__"] for base in self._class.__mro__ if "__init__" in vars(base)]
        known = {name for constructor in constructors for name in inspect.signature(constructor).parameters}
        for name in self.arguments.keys() - known:
            if close := get_close_matches(name, known, 1, cutoff=0.8):
                raise InputError(f"It has no argument '{name}'. Did you mean '{close[0]}'?")
        # litellm knows the address of each provider.
        has_address = self._is_a("LiteLLMChatCompletion") or self.arguments.get("base_url") or self._default("base_url")
        if self.remote and not has_address:
            raise InputError("Give its server's address as base_url=URL in judge_args.")
        if self._is_a("VLLM"):
            refuse_data_parallel(int(self.arguments.get("data_parallel_size", 1)))
        if self._is_a("HFLM"):
            self._check_checkpoint()

    def load(self, beside: Any = None) -> Any:
        """`beside` is the tested model, whose device a local judge takes unless it is given its own."""
        model_class, arguments = self._class, dict(self.arguments)
        if self.remote and arguments.get("api_key"):
            # lm-eval drops this argument and reads the environment, where the tested model's key may be.
            model_class = type(model_class.__name__, (model_class,), {"api_key": str(arguments.pop("api_key"))})
        if batch_size := default_batch_size(self.kind):
            arguments.setdefault("batch_size", batch_size)
        if self._is_a("HFLM"):
            from lm_eval_ext.models.device import choose

            taken = getattr(beside, "_device", None)
            device = choose(arguments.get("device") or (taken and str(taken)))
            # HFLM knows these only with a number, and falls back to the CPU without one.
            arguments["device"] = f"{device}:0" if str(device) in ("hpu", "xpu") else str(device)
        lm = model_class.create_from_arg_obj(arguments)  # type: ignore[attr-defined]
        if self.remote:
            headers = {name: value for name, value in lm.header.items() if "version" not in name.lower()}
            self.keys |= keys_in(headers, secret=True)
        return lm

    @cached_property
    def _class(self) -> type:
        import lm_eval.models  # noqa: F401  (it fills the registry)

        if self.kind not in model_registry:
            raise InputError(
                "lm-eval has no such model class. Name one as for --model (gaudi_hf, hf, vllm, "
                "local-chat-completions...), a Hub model as ORG/NAME, or a folder as ./NAME."
            )
        return get_model(self.kind)

    def _is_a(self, class_name: str) -> bool:
        return any(base.__name__ == class_name for base in self._class.__mro__)

    def _default(self, name: str) -> Any:
        parameter = inspect.signature(self._class).parameters.get(name)
        return parameter and parameter.default

    def _check_checkpoint(self) -> None:
        import torch
        from transformers import AutoConfig

        from lm_eval_ext.models.device import choose
        from lm_eval_ext.models.loading.litgpt import as_transformers

        arguments = self.arguments
        if not arguments.get("pretrained"):
            raise InputError("Name its weights as pretrained=NAME in judge_args.")
        choose(arguments.get("device"))
        dtype = arguments.get("dtype") or "auto"
        if dtype != "auto" and not isinstance(getattr(torch, str(dtype), dtype), torch.dtype):
            raise InputError(f"There is no dtype '{dtype}'. Choose from: auto, bfloat16, float16, float32.")
        pretrained = str(arguments["pretrained"])
        if pretrained.startswith("~"):  # No shell expands it inside --metadata.
            pretrained = str(Path(pretrained).expanduser())
        pretrained = arguments["pretrained"] = as_transformers(pretrained)
        folder = Path(pretrained, arguments.get("subfolder", ""))
        if pretrained.startswith((".", "/")) and not folder.is_dir():
            raise InputError(f"The folder {folder} does not exist.")
        if folder.is_dir() and not any(any(folder.glob(pattern)) for pattern in WEIGHTS):
            raise InputError(f"{folder} holds no weights.")
        passed = {
            name: arguments[name] for name in ("subfolder", "token", "cache_dir", "gguf_file") if name in arguments
        }
        revision, trusted = str(arguments.get("revision", "main")), arguments.get("trust_remote_code", False)
        AutoConfig.from_pretrained(pretrained, revision=revision, trust_remote_code=trusted, **passed)
