"""Builds the measures of lm-eval tasks that are not the pack's, from the results file and the sample logs beside it."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from lm_eval_ext.analysis.aggregations import agrees, item_statistics
from lm_eval_ext.analysis.measures import Measure, MeasureKey, Snapshot, compact
from lm_eval_ext.analysis.sample_logs import find_sample_log, stream_samples
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import Run
from lm_eval_ext.sources.digests import digest

# Only digests of these config values are kept, because they hold benchmark wording and may hold API keys.
PROMPT_AND_SCORING_KEYS = (
    *("output_type", "description", "doc_to_text", "doc_to_target", "doc_to_choice", "doc_to_image", "gen_prefix"),
    *(
        "target_delimiter",
        "fewshot_delimiter",
        "use_prompt",
        "process_results",
        "filter_list",
        "metric_list",
        "repeats",
    ),
)
DATASET_KEYS = ("dataset_path", "dataset_name", "dataset_kwargs", "test_split", "validation_split", "process_docs")
# These arguments of `datasets.load_dataset` say how to load the data, and not which data.
LOADING_OPTIONS = (
    *("token", "use_auth_token", "cache_dir", "trust_remote_code", "storage_options", "download_config"),
    *("download_mode", "verification_mode", "ignore_verifications", "num_proc", "keep_in_memory", "save_infos"),
    *("streaming", "writer_batch_size"),
)
# Baselines of format 1 have most loading options in their `dataset` digest. This condition is that digest.
DATASET_AS_LOADED = "dataset as loaded"
# These conditions vary with the machine, so they are ignored where both runs have sample logs. The `documents`
# condition is compared instead.
FALLBACK_CONDITIONS = ("dataset", "task hash")
# A broken model's perplexity can pass this. It then counts as infinite, since its variance would be.
LARGEST_VALUE = 1e100


class LmEvalResults(msgspec.Struct):
    """The fields of lm-eval's results file that comparisons and reports read."""

    results: dict[str, dict[str, Any]]
    configs: dict[str, dict[str, Any]] = {}
    config: dict[str, Any] = {}
    group_subtasks: dict[str, list[str]] = {}
    groups: dict[str, Any] = {}
    higher_is_better: dict[str, dict[str, Any] | None] = {}
    versions: dict[str, Any] = {}
    shots: dict[str, Any] = msgspec.field(default_factory=dict, name="n-shot")
    sizes: dict[str, dict[str, int]] = msgspec.field(default_factory=dict, name="n-samples")
    task_hashes: dict[str, str] = {}
    model_name: str | None = None
    chat_template_sha: str | None = None
    system_instruction_sha: str | None = None
    fewshot_as_multiturn: bool | None = None


@dataclass
class LoggedValues:
    """All that comparisons keep of a sample log. The innermost keys are doc ids."""

    # The outer keys are lm-eval's `METRIC,FILTER`.
    metrics: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    lines_by_filter: Counter[str] = field(default_factory=Counter)
    # Each item has the hashes of its document, target and prompt. Logs before lm-eval 0.4.3 have none.
    hashes: dict[str, tuple[Any, Any, Any]] = field(default_factory=dict)


def read_lm_eval_results(run: Run) -> LmEvalResults:
    try:
        results = msgspec.convert(run.results, LmEvalResults, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{run.path} is not laid out as lm-eval's results are: {error}.") from error
    keys = [key for row in results.results.values() for key in row if key not in ("name", "alias", "sample_len")]
    if keys and not results.configs and not any("," in key for key in keys):
        raise InputError(
            f"{run.path} is in the format of lm-eval 0.3 or older, which does not record how its tasks were asked "
            "or how many items they had. Run the evaluation again with lm-eval 0.4."
        )
    return results


def _read_logged_values(run: Run, task: str) -> LoggedValues:
    logged, keys_by_filter = LoggedValues(), defaultdict(list)
    for key in run.results["results"][task]:
        metric, _, filter_name = key.partition(",")
        if not metric.endswith("_stderr"):
            keys_by_filter[filter_name].append((key, metric))
    for filter_name, doc_id, row in stream_samples(run, task):
        fields = row.fields
        logged.lines_by_filter[filter_name] += 1
        for key, metric in keys_by_filter[filter_name]:
            logged.metrics[key][doc_id] = fields.get(metric)
        if "doc_hash" in fields:
            logged.hashes.setdefault(doc_id, (fields["doc_hash"], fields.get("target_hash"), fields.get("prompt_hash")))
    return logged


def snapshot_other_tasks(run: Run, totals: Mapping[str, Measure]) -> Snapshot:
    """Returns a snapshot of the run's tasks and groups that are not the pack's.

    `totals` holds the scores of the pack's tasks, because a user's own group may list those as members.
    """
    results = read_lm_eval_results(run)
    pack_names = run.record.tasks.keys() | run.record.groups.keys()
    names = [name for name in results.results if name not in pack_names and name.partition("::")[0] not in pack_names]
    conditions, notes = {}, []
    measures: dict[MeasureKey, Measure] = {}
    # Before lm-eval 0.4.2, a results file names its groups but not their members.
    groups = [name for name in names if results.group_subtasks.get(name) or name in results.groups]
    for name in (name for name in names if name not in groups):
        path, logged = find_sample_log(run, name), _read_logged_values(run, name)
        lines, size = min(logged.lines_by_filter.values(), default=0), _size(results, name)
        if path and size and lines != size:
            raise InputError(f"{path} holds {lines} of the run's {size} items. Restore it, or remove it.")
        conditions[name] = _conditions(results, name, size or lines, logged.hashes)
        for measure in _reported_measures(results, name, size or lines):
            measures[measure.key] = _with_items(results, measure, logged.metrics.get(measure.metric, {}))
            if path and measure.value is not None and not measures[measure.key].ids:
                notes.append(
                    f"{name}: the sample log does not add up to {measure.metric}, so its items are not paired."
                )
    for name in groups:
        leaves = [leaf for leaf in _leaves(results, name, totals) if leaf != name]
        for measure in _reported_measures(results, name, sum(_size(results, leaf) for leaf in leaves)):
            members = [measures[leaf, measure.metric] for leaf in leaves if (leaf, measure.metric) in measures]
            if measure.metric == "score,none" and not members:
                measure = msgspec.structs.replace(measure, metric="score")
                members = [totals[leaf] for leaf in leaves if leaf in totals]
            measures[measure.key] = _with_members(measure, members)
    return Snapshot({"name": _model_name(results)}, conditions, list(measures.values()), notes)


def _model_name(results: LmEvalResults) -> str | None:
    """Before lm-eval 0.4.3, only the model's arguments hold its name."""
    named = re.search(r"(?:^|,)(?:pretrained|model)=([^,]+)", str(results.config.get("model_args")))
    return results.model_name or (named[1] if named else None)


def _size(results: LmEvalResults, task: str) -> int:
    """Returns the number of items that a task ran, or 0 before lm-eval 0.4.3, which does not record it."""
    # `sample_len` is preferred, because lm-eval's `n-samples` ignores `--samples`.
    length = results.results.get(task, {}).get("sample_len")
    return length if isinstance(length, int) else results.sizes.get(task, {}).get("effective", 0)


def finite(value: Any) -> float | None:
    """Returns the value as a float, or None if it is not a finite number below `LARGEST_VALUE`."""
    return float(value) if isinstance(value, int | float) and abs(value) < LARGEST_VALUE else None


def read_number(value: Any) -> float | None:
    """Returns a figure of a results file if it is finite. lm-eval writes times and NumPy's 32-bit floats as text."""
    try:
        return finite(float(value))
    except (TypeError, ValueError, OverflowError):
        return None


def _reported_measures(results: LmEvalResults, name: str, size: int) -> Iterator[Measure]:
    """Yields a measure, without per-item values, for each metric and filter that a task or group reports."""
    for key, reported in results.results[name].items():
        metric, comma, filter_name = key.partition(",")
        if not comma or metric.endswith("_stderr") or metric == "bypass":
            continue
        value, stderr = read_number(reported), read_number(results.results[name].get(f"{metric}_stderr,{filter_name}"))
        items = size or _implied_size(value, stderr)
        direction = _direction(results, name, metric)
        mean_score = direction is True and _declared(results, name, metric).get("aggregation", "mean") == "mean"
        fraction = value is not None and stderr is not None and _is_fraction(value, stderr, items, mean_score)
        yield Measure(name, key, value, stderr, items, higher_is_better=direction, fraction=fraction)


def _is_fraction(value: float, stderr: float, size: int, mean_score: bool) -> bool:
    """Returns whether the figures fit right-or-wrong items, or for a mean score, any items between 0 and 1."""
    # Among values between 0 and 1, zeros and ones have the largest variance.
    variance, largest = stderr * stderr * (size - 1), value * (1 - value)
    binary = math.isclose(variance, largest, rel_tol=1e-3, abs_tol=1e-12)
    return 0 <= value <= 1 and (binary or (mean_score and 0 <= variance < largest))


def _implied_size(value: float | None, stderr: float | None) -> int:
    """Returns the number of right-or-wrong items that have this mean and standard error, or 0 if no number does."""
    if value is None or stderr is None or not 0 < value < 1 or not 1e-6 < stderr < 1:
        return 0
    size = value * (1 - value) / stderr**2 + 1
    return round(size) if all(abs(count - round(count)) < 0.01 for count in (size, size * value)) else 0


def _declared(results: LmEvalResults, task: str, metric: str) -> dict[str, Any]:
    """Returns the metric's entry in the task's `metric_list`, which is empty if there is none."""
    entries = results.configs.get(task, {}).get("metric_list")
    listed = entries if isinstance(entries, list) else []
    return next((entry for entry in listed if isinstance(entry, dict) and entry.get("metric") == metric), {})


def _direction(results: LmEvalResults, name: str, metric: str) -> bool | None:
    """Returns whether higher is better. Before lm-eval 0.4.3, only a task's config says so."""
    stated = (
        (results.higher_is_better.get(name) or {}).get(metric),
        _declared(results, name, metric).get("higher_is_better"),
    )
    return next((direction for direction in stated if isinstance(direction, bool)), None)


def _with_items(results: LmEvalResults, measure: Measure, values: Mapping[str, Any]) -> Measure:
    """Returns the measure with the logged values of its items, or unchanged if they do not reproduce its value."""
    if not values or measure.value is None:
        return measure
    metric = measure.metric.partition(",")[0]
    declared = _declared(results, measure.task, metric).get("aggregation")
    ids = sorted(values, key=lambda doc_id: (len(doc_id), doc_id))
    table = item_statistics(metric, declared, [values[doc_id] for doc_id in ids], measure.value)
    if table is None:
        return measure
    aggregation, columns = table
    return msgspec.structs.replace(
        measure,
        fraction=aggregation == "f1" or (aggregation == "mean" and bool(((columns >= 0) & (columns <= 1)).all())),
        aggregation=aggregation,
        size=len(ids),
        ids=ids,
        columns=[[compact(value) for value in column] for column in columns.tolist()],
    )


def _leaves(results: LmEvalResults, group: str, pack_names: Container[str]) -> list[str]:
    """Returns the tasks below a group, at any depth. The pack's tasks count as leaves, although they have parts."""
    children = {name: members for name, members in results.group_subtasks.items() if name not in pack_names}
    seen = [group]
    for name in seen:
        seen += [child for child in dict.fromkeys(children.get(name, [])) if child not in seen]
    return [name for name in seen if not children.get(name)]


def _with_members(group: Measure, members: list[Measure]) -> Measure:
    """Returns the group with its members' weights filled in, if some weights reproduce its reported value.

    The results file does not say whether a group is weighted by size, so weights by size and equal weights are
    tried.
    """
    reported = group.value
    if not members or reported is None:
        return group
    group = msgspec.structs.replace(
        group,
        fraction=all(member.fraction for member in members),
        higher_is_better=members[0].higher_is_better if group.higher_is_better is None else group.higher_is_better,
    )
    for sizes in ([member.size or 1 for member in members], [1] * len(members)):
        weights = {member.name: size / sum(sizes) for member, size in zip(members, sizes, strict=True)}
        if agrees(sum(weights[member.name] * (member.value or 0.0) for member in members), reported):
            return msgspec.structs.replace(group, members=weights)
    return group


def _digest(value: Any) -> str:
    # lm-eval writes some functions with their address in memory.
    return digest(re.sub(r" at 0x[0-9a-fA-F]+", "", json.dumps(value, sort_keys=True)))


def _dataset_digest(config: Mapping[str, Any], ignored: Container[str]) -> str:
    source = {name: config.get(name) for name in DATASET_KEYS}
    if isinstance(arguments := source["dataset_kwargs"], dict):
        source["dataset_kwargs"] = {name: value for name, value in arguments.items() if name not in ignored} or None
    return _digest(source)


def _conditions(
    results: LmEvalResults, task: str, size: int, hashes: Mapping[str, tuple[Any, Any, Any]]
) -> dict[str, Any]:
    """Returns the settings that two runs of a task must share to be comparable, with any text reduced to a digest."""
    config, shots = results.configs.get(task, {}), results.shots.get(task) or 0
    generation = config.get("generation_kwargs")
    conditions = {
        "version": str(results.versions.get(task)),
        "items": size or None,
        "fewshot": shots,
        "template": (results.chat_template_sha or "none")[:16],
        "system": (results.system_instruction_sha or "none")[:16],
        "generation": {
            name: value if finite(value) is not None else _digest(value)
            for name, value in (generation.items() if isinstance(generation, dict) else ())
        },
        "config": {name: _digest(config[name]) for name in PROMPT_AND_SCORING_KEYS if name in config},
        "dataset": _dataset_digest(config, LOADING_OPTIONS),
        DATASET_AS_LOADED: _dataset_digest(config, ("token", "cache_dir")),
        "task hash": results.task_hashes.get(task, "")[:16] or None,
    }
    if shots:
        conditions["fewshot seed"] = results.config.get("fewshot_seed")
        conditions["fewshot config"] = _digest([config.get("fewshot_split"), config.get("fewshot_config")])
        conditions["fewshot as turns"] = bool(results.fewshot_as_multiturn and results.chat_template_sha)
    if not size:
        conditions["limit"] = results.config.get("limit") or "none"
    if hashes:
        ordered = sorted(hashes.items())
        conditions["documents"] = digest([(doc_id, document, target) for doc_id, (document, target, _) in ordered])
        # Some chat templates put today's date into every prompt.
        if not results.chat_template_sha:
            conditions["prompts"] = digest([prompt for _, (_, _, prompt) in ordered])
    return conditions
