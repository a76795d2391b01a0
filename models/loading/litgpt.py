"""Converts a LitGPT checkpoint folder into a Transformers model with LitGPT's own converter, and caches the result."""

import io
import json
import pickle
import shutil
from contextlib import redirect_stdout
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from filelock import FileLock

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.loading.file_hash import file_hash, file_stamp
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import read_text, write_text
from lm_eval_ext.sources.source import cache_folder

if TYPE_CHECKING:
    import torch

T = TypeVar("T")

CACHE = "litgpt-1"
WEIGHTS = "lit_model.pth"
LIT_CONFIG = "model_config.yaml"
# Transformers reads these beside the weights. `*.py` is a model's own code, run only under `trust_remote_code`.
COMPANION_FILES = (
    *("config.json", "generation_config.json", "tokenizer*", "chat_template.*", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.json", "merges.txt", "*.py"),
)
# Maps LitGPT's name for each setting to Transformers' name.
SHAPE_SETTINGS = {
    "n_layer": "num_hidden_layers",
    "n_embd": "hidden_size",
    "n_head": "num_attention_heads",
    "n_query_groups": "num_key_value_heads",
    "rope_base": "rope_theta",
}
INSTALL = "pip install '.[litgpt]' && pip install --no-deps litgpt==0.5.13"


def is_checkpoint(pretrained: object) -> bool:
    """Returns whether `pretrained` names a folder with LitGPT weights, usable or not."""
    return isinstance(pretrained, str | Path) and any(Path(pretrained).expanduser().glob(f"{WEIGHTS}*"))


def as_transformers(pretrained: T) -> T | str:
    """Returns a folder that Transformers can load for a LitGPT checkpoint. Any other value is returned unchanged."""
    if not is_checkpoint(pretrained):
        return pretrained
    source = Path(str(pretrained)).expanduser().resolve()
    _require_files(source)
    folder = cache_folder() / CACHE / digest(str(source))
    folder.mkdir(parents=True, exist_ok=True)
    # Ranks and jobs that start together wait for the first one's conversion.
    with FileLock(folder / "lock"):
        stamp = file_stamp(source / WEIGHTS)
        small = {path.name: digest(path.read_bytes()) for path in [source / LIT_CONFIG, *_companion_files(source)]}
        target = folder / digest([file_hash(source / WEIGHTS, "sha256"), small])
        if not target.is_dir():
            log.info("Converting the LitGPT checkpoint %s into %s", source, target)
            # Remove the conversions of this checkpoint's earlier weights, and whatever a killed conversion left.
            for stale in filter(Path.is_dir, list(folder.iterdir())):
                shutil.rmtree(stale)
            partial = folder / "partial"
            try:
                _convert(source, partial)
                if file_stamp(source / WEIGHTS) != stamp:
                    raise InputError(f"{source / WEIGHTS} changed while it was read. Run again once it is saved.")
                partial.rename(target)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return str(target)


def _require_files(source: Path) -> None:
    if not (source / WEIGHTS).is_file():
        if (source / f"{WEIGHTS}.lora").is_file():
            raise InputError(f"{source} holds LoRA weights that are not merged. Run: litgpt merge_lora {source}")
        if any(source.glob(f"{WEIGHTS}.adapter*")):
            raise InputError(f"{source} holds adapter weights, which LitGPT cannot convert. Use LoRA or full tuning.")
    needed = ((WEIGHTS,), (LIT_CONFIG,), ("config.json",), ("tokenizer_config.json",))
    for names in (*needed, ("tokenizer.json", "tokenizer.model")):
        if not any((source / name).is_file() for name in names):
            remedy = "" if names == (WEIGHTS,) else " Copy it from the base model's folder."
            raise InputError(f"The LitGPT checkpoint {source} has no file {' or '.join(names)}.{remedy}")


def _companion_files(source: Path) -> list[Path]:
    return [path for pattern in COMPANION_FILES for path in source.glob(pattern) if path.is_file()]


def _convert(source: Path, target: Path) -> None:
    if not all(map(find_spec, ("litgpt", "lightning"))):
        raise InputError(f"Converting {source} needs LitGPT. In the lm-eval-ext folder, run: {INSTALL}")
    import torch
    from huggingface_hub import save_torch_state_dict
    from litgpt.scripts.convert_lit_checkpoint import convert_lit_checkpoint

    config = _matching_config(source)
    original = _tensors(source / WEIGHTS)
    try:
        with redirect_stdout(io.StringIO()):  # It prints its arguments.
            convert_lit_checkpoint(source, target)
    except (KeyError, ValueError, NotImplementedError) as error:
        raise InputError(f"LitGPT {version('litgpt')} cannot convert {source}: {error!r}.") from error
    weights = _tensors(target / "model.pth")
    for path in _companion_files(source):
        shutil.copyfile(path, target / path.name)
    # LitGPT trains the output layer apart from the embedding even where the base model ties them. Left as it
    # is, the copied config (and for Gemma the converter) would put the embedding in the trained layer's place.
    head = original.get("lm_head.weight")
    if head is not None and not torch.equal(head, original["transformer.wte.weight"]):
        if "embed_out.weight" not in weights:
            weights["lm_head.weight"] = head
        write_text(target / "config.json", json.dumps(config | {"tie_word_embeddings": False}, indent=2))
    # Query, key and value come as views of one tensor, which safetensors refuses.
    views = {name: w.clone() for name, w in weights.items() if w.nbytes != w.untyped_storage().nbytes()}
    save_torch_state_dict(weights | views, target)
    (target / "model.pth").unlink()
    if problem := _weight_mismatch(target, next(iter(weights.values())).dtype):
        raise InputError(f"{source}, as LitGPT {version('litgpt')} converts it, does not fit config.json: {problem}")


def _weight_mismatch(folder: Path, dtype: "torch.dtype") -> str | None:
    """Describes the first converted weight that does not fit the config, or returns None if all fit.

    Transformers fills missing weights at random and drops unknown ones, with only a warning. The converter causes both
    when it mistakes the model family, which it tells by the name: it takes Gemma-2b for Gemma 2.
    """
    import transformers

    if json.loads(read_text(folder / "config.json")).get("model_type") not in transformers.CONFIG_MAPPING:
        return None  # Its class is the checkpoint's own code, which only the user may choose to run.
    # In their own dtype the weights are mapped, not copied.
    stored = {"torch_dtype" if transformers.__version__.startswith("4.") else "dtype": dtype}
    _, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, ignore_mismatched_sizes=True, output_loading_info=True, trust_remote_code=False, **stored
    )
    kinds = {"missing_keys": "is missing", "unexpected_keys": "has no place", "mismatched_keys": "has another shape"}
    return next((f"the weight {min(report[kind])} {words}." for kind, words in kinds.items() if report[kind]), None)


def _tensors(path: Path) -> dict[str, "torch.Tensor"]:
    """Maps a checkpoint's tensors into memory, and refuses other objects, whose code LitGPT's own reader would run."""
    import torch

    try:
        saved = torch.load(path, map_location="cpu", mmap=True, weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds objects other than tensors, which could run code. If it is a training state that you "
            "trust, extract the weights with `litgpt convert_pretrained_checkpoint`."
        ) from error
    except (RuntimeError, OSError) as error:
        raise InputError(f"{path} is not a whole PyTorch checkpoint. Copy or save it again.") from error
    return saved.get("model", saved)


def _matching_config(source: Path) -> dict[str, Any]:
    """Returns `config.json` if it agrees with LitGPT's config. LitGPT copies it with a tokenizer, so it may not."""
    import yaml
    from litgpt import Config

    try:
        lit_config = Config.from_file(source / LIT_CONFIG)
    except (TypeError, ValueError, AttributeError, AssertionError, yaml.YAMLError) as error:
        raise InputError(f"LitGPT {version('litgpt')} cannot read {source / LIT_CONFIG}: {error}") from error
    try:
        config = json.loads(read_text(source / "config.json"))
    except json.JSONDecodeError as error:
        raise InputError(f"{source / 'config.json'}, line {error.lineno}: this is not valid JSON.") from error
    if "text_config" in config:
        raise InputError(
            f"{source / 'config.json'} describes a model with images, but LitGPT keeps only the text part. "
            "Replace the file with that of the text model."
        )
    stated = config | (config.get("rope_parameters") or {})
    for lit_name, name in SHAPE_SETTINGS.items():
        if stated.get(name) not in (None, getattr(lit_config, lit_name)):
            raise InputError(
                f"{source}: {LIT_CONFIG} has {lit_name}={getattr(lit_config, lit_name)}, but config.json has "
                f"{name}={stated[name]}. Make both describe the model as it was trained."
            )
    return config
