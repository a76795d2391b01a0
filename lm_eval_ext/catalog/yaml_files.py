"""Reads task files as lm-eval does, with `include` and `!function`, but without importing lm-eval."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import read_text

# lm-eval replaces these whole when a file includes another. The pack merges them key by key.
MERGED_KEYS = ("dataset_kwargs", "generation_kwargs", "metadata")
MAX_INCLUDE_DEPTH = 20


@dataclass(frozen=True)
class FunctionReference:
    """The value of a `!function` tag. Nothing is imported until `resolve` is called."""

    folder: Path
    name: str

    def resolve(self) -> Any:
        """Imports the object from a module beside the task file, or else from an installed one."""
        module_name, _, attribute = self.name.rpartition(".")
        file = self.folder / f"{module_name.replace('.', '/')}.py"
        try:
            return getattr(_import_file(file) if file.is_file() else import_module(module_name), attribute)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"A task file in {self.folder} names {self.name}, which does not load: {error}") from error


def read_config(path: Path, depth: int = 0) -> dict[str, Any]:
    """Returns the keys of a task or group file, merged over those of the files that it includes."""
    if depth > MAX_INCLUDE_DEPTH:
        raise InputError(f"{path} includes itself, or lies more than {MAX_INCLUDE_DEPTH} includes deep.")
    own = dict(_parse(read_text(path), path.resolve()))
    includes = own.pop("include", [])
    config: dict[str, Any] = {}
    for name in includes if isinstance(includes, list) else [includes]:
        config = merge(config, read_config(path.parent / str(name), depth + 1))
    return merge(config, own)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `base` with `changes` laid over it. `MERGED_KEYS` merge by key, and `metric_list` by metric."""
    merged = {**base, **changes}
    for key in MERGED_KEYS:
        if not isinstance(changes.get(key) or {}, Mapping):
            raise InputError(f"'{key}' of {merged.get('task', 'a task file')} must be a mapping of names to values.")
        merged[key] = {**(base.get(key) or {}), **(changes.get(key) or {})}
    metrics: dict[str, dict[str, Any]] = {}
    for entry in (*(base.get("metric_list") or ()), *(changes.get("metric_list") or ())):
        if not isinstance(entry, Mapping) or "metric" not in entry:
            raise InputError(f"Write each entry of metric_list as '- metric: NAME', not as {entry!r}.")
        metrics.setdefault(metric_name(entry), {}).update(entry)
    return merged | {"metric_list": list(metrics.values())}


def metric_name(entry: Mapping[str, Any]) -> str:
    """Returns the name under which an entry of `metric_list` is reported."""
    metric = entry["metric"]
    return (
        metric.name.rpartition(".")[2] if isinstance(metric, FunctionReference) else getattr(metric, "__name__", metric)
    )


def resolved(value: Any) -> Any:
    """Returns the value with every `!function` in it imported."""
    if isinstance(value, Mapping):
        return {key: resolved(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [resolved(inner) for inner in value]
    return value.resolve() if isinstance(value, FunctionReference) else value


@lru_cache(1024)
def _parse(text: str, path: Path) -> Mapping[str, Any]:
    import yaml

    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    loader.add_constructor("!function", lambda _, node: FunctionReference(path.parent, node.value))
    try:
        config = yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(config, dict):
        raise InputError(f"{path} is no task file: it holds no mapping of keys to values.")
    return config


def _import_file(file: Path) -> Any:
    name = f"{file.stem}_{digest([str(file), file.stat().st_mtime_ns])}"
    if name not in sys.modules:
        spec: Any = spec_from_file_location(name, file)
        sys.modules[name] = module_from_spec(spec)  # A dataclass looks for its module while that is still loading.
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
