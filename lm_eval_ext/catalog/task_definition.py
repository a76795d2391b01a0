"""What a task file says about a task, checked and ready to load."""

import dataclasses
import datetime
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.api import Benchmark, BenchmarkTask, TaskSpec
from lm_eval_ext.api.task import DEFAULT_DATE
from lm_eval_ext.catalog.yaml_files import merge, metric_name, resolved
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.source import Source

# Every benchmark takes these options, and they may also stand at the top of `--metadata`.
SHARED_OPTIONS = ("data_dir", "thinking_tokens", "date")
THINKING_TOKENS = 8192
# The keys with which a task file changes prompts or scores, and the mark that each change gets in the table.
CUSTOMISATION_MARKS = {"doc_to_text": "own prompt", "filter_list": "filtered", "metric_list": "added metrics"}
# The rest of lm-eval's keys would do nothing, so they are refused.
SETTABLE_KEYS = (
    "task",
    "task_alias",
    "num_fewshot",
    "generation_kwargs",
    "dataset_kwargs",
    "metadata",
    *CUSTOMISATION_MARKS,
)
_STRUCTURAL_KEYS = ("benchmark", "class", "dataset_name", "output_type", "tag", "group_alias", "aggregate_metric_list")


@dataclass(frozen=True)
class TaskMetadata:
    """The `metadata` of the file that defines a task."""

    # It is raised whenever a change to the benchmark moves the task's prompts or scores.
    version: int | float = 1
    description: str = ""
    # The number of items in the official data, where that is known.
    items: int | None = None
    # What the model or the machine must have: `vision`, `tools`, `grammar`, `likelihoods`, `key:NAME`, `extra:NAME`.
    needs: tuple[str, ...] = ()
    # The size in bytes of each official file that the task downloads, under a name that all its users share.
    downloads: Mapping[str, int] = field(default_factory=dict)
    # The fields of the data files, each with a description.
    fields: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BenchmarkMetric:
    """An entry of `metric_list` that declares a metric which the benchmark's own code reports."""

    description: str = ""
    higher_is_better: bool = True


@dataclass(frozen=True)
class Customisations:
    """The parts of a task file that lm-eval's own code carries out."""

    doc_to_text: Any = None
    filter_list: Sequence[Mapping[str, Any]] = ()
    metric_list: Sequence[Mapping[str, Any]] = ()

    def digests(self) -> dict[str, Any]:
        """Returns a digest of each part that is set, for the signature. A function counts with its source code."""
        digests: dict[str, Any] = {key: digest(_with_source_code(value)) for key, value in vars(self).items() if value}
        if self.filter_list:  # Results are reported under the filter's name, so the signature keeps it.
            digests["filter_list"] = {str(self.filter_list[0]["name"]): digests["filter_list"]}
        return digests


@dataclass(frozen=True)
class TaskDefinition:
    """One task, as its file and the user's options define it."""

    name: str
    # The task whose file defines this one. It differs from `name` in a user's copy, and it stands in the signature.
    base: str
    alias: str | None
    benchmark: Benchmark
    metadata: TaskMetadata
    # An instance of the benchmark's `dataset` type.
    dataset: Any
    # The benchmark's options and `SHARED_OPTIONS`, as they were given. They may hold a key.
    options: Mapping[str, Any] = field(repr=False)
    num_fewshot: int | None
    # The generation settings of the defining file, and those that a copy puts in their place.
    generation_kwargs: Mapping[str, Any]
    generation_overrides: Mapping[str, Any]
    metrics: Mapping[str, BenchmarkMetric]
    customisations: Customisations
    # The digests of the defining file's own customisations, which earn no mark.
    base_customisations: Mapping[str, Any]
    # The pack vouches for the `version` of its own tasks. Of other tasks, all that the file sets is signed as well.
    in_pack: bool
    # The task's own file, if it is known and lies outside the installed packages.
    file: Path | None = field(compare=False)

    @property
    def thinking_tokens(self) -> int:
        budget = self.options.get("thinking_tokens", THINKING_TOKENS)
        if type(budget) is not int or budget < 1:
            raise InputError(f"thinking_tokens must be a whole number above 0, not {budget!r}.")
        return budget

    @property
    def date(self) -> datetime.date:
        return _convert(self.options.get("date", DEFAULT_DATE), datetime.date, "Write the option date as YYYY-MM-DD")

    def with_options(self, options: Mapping[str, Any]) -> "TaskDefinition":
        return dataclasses.replace(self, options={**self.options, **options})

    def load(self, answers: Path | None = None) -> BenchmarkTask[Any]:
        """Loads the task's data. `answers` is a file in upstream's format, if the task is loaded only to score it."""
        benchmark, data_dir = self.benchmark, self.options.get("data_dir")
        if not isinstance(data_dir, str | Path | None):
            raise InputError(f"data_dir must be a path, not {data_dir!r}.")
        given = {key: value for key, value in self.options.items() if key not in SHARED_OPTIONS}
        known = field_names(benchmark.options)
        if unknown := [key for key in given if key not in known]:
            choices = ", ".join(["data_dir", *known])
            raise InputError(f"{benchmark.name} has no option '{unknown[0]}'. Its options are: {choices}.")
        options = _convert(given, benchmark.options, f"Bad option for {benchmark.name}")
        if answers and benchmark.load_from_answers and not data_dir:
            source = Source(benchmark.name, "folder", answers.resolve())
            return benchmark.load_from_answers(TaskSpec(self.base, source, self.dataset, options))
        task = benchmark.load(TaskSpec(self.base, benchmark.locate(data_dir), self.dataset, options))
        if self.customisations.doc_to_text and not task.supports_doc_to_text:
            raise InputError(f"{self.name} cannot take doc_to_text, since the prompt of {self.base} is not plain text.")
        return task


def define(base: Mapping[str, Any], config: Mapping[str, Any], in_pack: bool, file: Path | None) -> TaskDefinition:
    """Returns the task that `config` describes. `base` is the defining file, which `config` equals or includes."""
    name = config["task"]
    if refused := [key for key in config if key not in SETTABLE_KEYS + _STRUCTURAL_KEYS]:
        raise InputError(f"{name} cannot take '{refused[0]}'. It takes: {', '.join(SETTABLE_KEYS)}.")
    base, merged = merge({}, base), merge(base, config)
    benchmark = resolved(base.get("benchmark"))
    if not isinstance(benchmark, Benchmark):
        raise InputError(
            f"{name} must name a lm_eval_ext.api.Benchmark, as in 'benchmark: !function module.BENCHMARK'."
        )
    if merged.get("output_type", "generate_until") != "generate_until":
        raise InputError(f"{name} cannot change 'output_type'. Its benchmark decides what the model is asked.")
    if getattr(resolved(merged.get("benchmark", benchmark)), "name", None) != benchmark.name:
        raise InputError(
            f"{name} changes the benchmark of {base['task']}. Define a new task with 'dataset_name: {name}'."
        )
    # A copy cannot declare metrics, since it runs the same code. Whatever it lists beyond them is to be computed.
    declared = {entry["metric"] for entry in base["metric_list"] if _is_declaration(entry)} | {"score"}
    dataset_keys = field_names(benchmark.dataset)
    dataset = {key: value for key, value in merged["dataset_kwargs"].items() if key in dataset_keys}
    if changed := [key for key, value in dataset.items() if value != base["dataset_kwargs"].get(key)]:
        raise InputError(
            f"{name} changes '{changed[0]}', which is part of what {base['task']} is. "
            f"Include another task's file, or define a new task with 'dataset_name: {name}'."
        )
    # lm-eval has already laid the included files under `config`, so settings that only repeat them are no overrides.
    generation = config.get("generation_kwargs") or {}
    inherited = all(
        key in base["generation_kwargs"] and base["generation_kwargs"][key] == generation[key] for key in generation
    )
    return TaskDefinition(
        name=name,
        base=base["task"],
        alias=merged.get("task_alias"),
        benchmark=benchmark,
        metadata=_convert(base["metadata"], TaskMetadata, f"Bad metadata in the file of {base['task']}"),
        dataset=_convert(dataset, benchmark.dataset, f"Bad dataset_kwargs in the file of {base['task']}"),
        options={key: value for key, value in merged["dataset_kwargs"].items() if key not in dataset_keys},
        num_fewshot=merged.get("num_fewshot"),
        generation_kwargs=base["generation_kwargs"],
        generation_overrides={} if inherited else dict(generation),
        metrics=_benchmark_metrics(merged, declared),
        customisations=_customisations(merged, declared),
        base_customisations=_customisations(base, declared).digests(),
        in_pack=in_pack,
        file=file,
    )


def field_names(record_type: type) -> list[str]:
    """Returns the names of a dataclass's fields."""
    return [each.name for each in dataclasses.fields(record_type)]


def _is_declaration(entry: Mapping[str, Any]) -> bool:
    """Whether an entry of `metric_list` declares one of the benchmark's own metrics, and is not one to compute."""
    return isinstance(entry["metric"], str) and ("description" in entry or entry["metric"] == "score")


def _benchmark_metrics(config: Mapping[str, Any], declared: set[str]) -> dict[str, BenchmarkMetric]:
    metrics = {}
    for entry in (entry for entry in config["metric_list"] if entry["metric"] in declared):
        name = entry["metric"]
        if entry.keys() - {"metric", "aggregation", *field_names(BenchmarkMetric)}:
            raise InputError(f"{config['task']} computes its own '{name}'. Add yours as a !function of another name.")
        metrics[name] = _convert(entry, BenchmarkMetric, f"Bad metric '{name}' in {config['task']}")
    return metrics


def _customisations(config: Mapping[str, Any], declared: set[str]) -> Customisations:
    filters = config.get("filter_list") or []
    if not isinstance(filters, list) or not all(
        isinstance(f, Mapping) and {"name", "filter"} <= f.keys() for f in filters
    ):
        raise InputError(f"Each entry of filter_list in {config['task']} needs a 'name' and a 'filter' list.")
    if len(filters) > 1:
        raise InputError(
            f"{config['task']} has {len(filters)} entries in filter_list. A filtered reply can steer the rest of a "
            "conversation, so a task takes one. Write a task file for each."
        )
    added = [entry for entry in config["metric_list"] if entry["metric"] not in declared]
    if "score" in map(metric_name, added):
        raise InputError(f"{config['task']} computes its own 'score'. Give your function another name.")
    return Customisations(resolved(config.get("doc_to_text")), resolved(filters), resolved(added))


def _convert(values: Any, record_type: type, problem: str) -> Any:
    try:
        return msgspec.convert(values, record_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{problem}: {error}.") from None


def _with_source_code(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_source_code(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_source_code(inner) for inner in value]
    if not callable(value):
        return value
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):  # A function typed at the prompt has no file.
        return getattr(value, "__qualname__", type(value).__name__)
