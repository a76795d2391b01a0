"""Reads the gate's config file, which sets the rate of false alarms and each task's tolerance, floor and ceiling."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import yaml

from lm_eval_ext.analysis.measures import Measure
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import read_text

T = TypeVar("T", bound=msgspec.Struct)
MAX_CHARACTERS = 2**18
Tolerance = Annotated[float, msgspec.Meta(ge=0, le=1e100)]
Limit = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]


class GateRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The settings under one pattern of the config file. A setting that is not given is None."""

    tolerance: Tolerance | None = None
    floor: Limit | None = None
    ceiling: Limit | None = None
    skip: bool | None = None
    require_power: bool | None = None


class GateConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The contents of the config file."""

    false_alarms: Annotated[float, msgspec.Meta(ge=1e-6, le=0.5)] = 0.05
    tolerance: Tolerance = 0.0
    require_power: bool = False
    # The keys are patterns. Where several match a measure, each setting comes from the last one that gives it.
    tasks: dict[str, GateRule] = {}

    def rule(self, measure: Measure) -> GateRule:
        """Returns the settings for one measure, merged from all patterns that match it."""
        settings: dict[str, Any] = {"tolerance": self.tolerance if measure.fraction or not measure.secondary else 0.0}
        if self.require_power and measure.part is None and not measure.secondary:
            settings["require_power"] = True
        for pattern in self.matching_patterns(measure):
            given = msgspec.to_builtins(self.tasks[pattern])
            # Limits are set for a task's total score, and a tolerance for that score does not fit a count of tokens.
            inherited: tuple[str, ...]
            if measure.secondary and not _names_metric(pattern, measure):
                inherited = ("skip", "tolerance") if measure.fraction else ("skip",)
            else:
                inherited = ("skip", "tolerance") if measure.part is not None and "::" not in pattern else tuple(given)
            settings |= {name: value for name, value in given.items() if name in inherited}
        return GateRule(**settings)

    def names_metric(self, measure: Measure) -> bool:
        """Returns whether some pattern names this very row and metric, without skipping it."""
        own = (pattern for pattern in self.matching_patterns(measure) if measure.part is None or "::" in pattern)
        return any(_names_metric(pattern, measure) and not self.tasks[pattern].skip for pattern in own)

    def matching_patterns(self, measure: Measure) -> Iterator[str]:
        """Yields the patterns that match a measure, in the order of the file."""
        for pattern in self.tasks:
            if _matches(_row_name(pattern, measure), pattern) or _names_metric(pattern, measure):
                yield pattern


def _row_name(pattern: str, measure: Measure) -> str:
    return measure.name if "::" in pattern else measure.task


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _names_metric(pattern: str, measure: Measure) -> bool:
    """Returns whether the pattern is `ROW/METRIC` for this measure. Either half may hold slashes of its own."""
    metrics = (measure.metric, measure.metric.partition(",")[0])
    halves = ((pattern[:position], pattern[position + 1 :]) for position, each in enumerate(pattern) if each == "/")
    # Brackets are part of a metric's name, as in `score[refund]`, and so are no wildcard there.
    return any(
        _matches(_row_name(pattern, measure), row) and fnmatchcase(metric, wanted.replace("[", "[[]"))
        for row, wanted in halves
        for metric in metrics
    )


class _UniqueKeyLoader(yaml.BaseLoader):
    """Refuses a repeated key. PyYAML would keep only the last one, and so could silently drop a floor."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' occurs twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_gate_config(path: Path | None) -> GateConfig:
    """Returns the config in a YAML file, or the defaults if `path` is None."""
    if path is None:
        return GateConfig()
    text = read_text(path)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is longer than the limit of {MAX_CHARACTERS:,} characters for a config file.")
    try:
        settings = yaml.load(text, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: this is not valid YAML ({error.problem}). Indent with spaces, and quote patterns."
        ) from error
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not YAML, or is nested too deeply for a config file.") from None
    if not settings:
        raise InputError(f"{path} holds no settings. Write some, or leave the option out.")
    rules = settings.get("tasks") if isinstance(settings, dict) else None
    for pattern, rule in rules.items() if isinstance(rules, dict) else ():
        _convert(rule, GateRule, f"{path}, under '{pattern}'")
    return _convert(settings, GateConfig, str(path))


def _convert(settings: Any, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(settings, kind, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join(kind.__struct_fields__)
        raise InputError(f"{place}: {error}. The settings here are {names}. Write numbers as 0.02.") from error
