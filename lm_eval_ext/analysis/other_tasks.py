"""Builds the measures of lm-eval tasks that are not the pack's, from the results file and the sample logs beside it."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.analysis.aggregations import agrees, item_statistics
from lm_eval_ext.analysis.measures import Measure, MeasureKey, Snapshot, compact
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import Run
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.records import Row, read_json_rows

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
# These conditions vary with the machine, so they are ignored where both runs have sample logs. The `documents`
# condition is compared instead.
FALLBACK_CONDITIONS = ("dataset", "task hash")


class LmEvalResults(msgspec.Struct):
    """The fields of lm-eval's results file that comparisons and reports read."""

    results: dict[str, dict[str, Any]]
    configs: dict[str, dict[str, Any]] = {}
    config: dict[str, Any] = {}
    group_subtasks: dict[str, list[str]] = {}
    higher_is_better: dict[str, dict[str, bool | None]] = {}
    versions: dict[str, Any] = {}
    shots: dict[str, int | None] = msgspec.field(default_factory=dict, name="n-shot")
    sizes: dict[str, dict[str, int]] = msgspec.field(default_factory=dict, name="n-samples")
    task_hashes: dict[str, str] = {}
    model_name: str | None = None
    chat_template_sha: str | None = None
    system_instruction_sha: str | None = None
    fewshot_as_multiturn: bool | None = None


def read_lm_eval_results(run: Run) -> LmEvalResults:
    try:
        return msgspec.convert(run.results, LmEvalResults)
    except msgspec.ValidationError as error:
        raise InputError(f"{run.path} is not laid out as lm-eval's results are: {error}.") from error


def read_samples(path: Path) -> dict[str, dict[str, Row]]:
    """Returns the lines of a sample log, keyed by filter and then by `doc_id`."""
    lines: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in read_json_rows(path):
        if lines[str(row.get("filter", "none"))].setdefault(str(row["doc_id"]), row).fields != row.fields:
            raise row.error(f"doc_id {row['doc_id']} occurs twice, with different results. Keep one run's lines.")
    return dict(lines)


def snapshot_other_tasks(run: Run, totals: Mapping[str, Measure]) -> Snapshot:
    """Returns a snapshot of the run's tasks and groups that are not the pack's.

    `totals` holds the scores of the pack's tasks, because a user's own group may list those as members.
    """
    results = read_lm_eval_results(run)
    pack_names = run.record.tasks.keys() | run.record.groups.keys()
    names = [name for name in results.results if name not in pack_names and name.partition("::")[0] not in pack_names]
    conditions, notes = {}, []
    measures: dict[MeasureKey, Measure] = {}
    for name in (name for name in names if not results.group_subtasks.get(name)):
        path = run.samples_file(name)
        samples = read_samples(path) if path else {}
        size = _size(results, name)
        if path and size and (logged := min(map(len, samples.values()), default=0)) != size:
            raise InputError(f"{path} holds {logged} of the run's {size} items. Restore it, or remove it.")
        conditions[name] = _conditions(results, name, next(iter(samples.values()), {}))
        for measure in _reported_measures(results, name, size):
            measures[measure.key] = _with_items(results, measure, samples)
            if path and not measures[measure.key].ids:
                notes.append(
                    f"{name}: the sample log does not add up to {measure.metric}, so its items are not paired."
                )
    for name in (name for name in names if results.group_subtasks.get(name)):
        leaves = _leaves(results, name, totals)
        for measure in _reported_measures(results, name, sum(_size(results, leaf) for leaf in leaves)):
            members = [measures[leaf, measure.metric] for leaf in leaves if (leaf, measure.metric) in measures]
            if measure.metric == "score,none" and not members:
                measure = msgspec.structs.replace(measure, metric="score")
                members = [totals[leaf] for leaf in leaves if leaf in totals]
            measures[measure.key] = _with_members(measure, members)
    return Snapshot({"name": results.model_name}, conditions, list(measures.values()), notes)


def _size(results: LmEvalResults, task: str) -> int:
    """Returns the number of items that a task ran."""
    # `sample_len` is preferred, because lm-eval's `n-samples` ignores `--samples`.
    length = results.results.get(task, {}).get("sample_len")
    return length if isinstance(length, int) else results.sizes.get(task, {}).get("effective", 0)


def finite(value: Any) -> float | None:
    """Returns the value as a float, or None if it is not a finite number."""
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None


def _reported_measures(results: LmEvalResults, name: str, size: int) -> Iterator[Measure]:
    """Yields a measure, without per-item values, for each metric and filter that a task or group reports."""
    for key, reported in results.results[name].items():
        metric, comma, filter_name = key.partition(",")
        if not comma or metric.endswith("_stderr") or metric == "bypass":
            continue
        value, stderr = finite(reported), finite(results.results[name].get(f"{metric}_stderr,{filter_name}"))
        direction = results.higher_is_better.get(name, {}).get(metric)
        # Among values between 0 and 1, only zeros and ones give a standard error this large.
        binary = (
            value is not None
            and stderr is not None
            and 0 <= value <= 1
            and math.isclose(stderr**2 * (size - 1), value * (1 - value), rel_tol=1e-3, abs_tol=1e-12)
        )
        yield Measure(name, key, value, stderr, size, higher_is_better=direction, fraction=binary)


def _with_items(results: LmEvalResults, measure: Measure, samples: Mapping[str, Mapping[str, Row]]) -> Measure:
    """Returns the measure with per-item values from the sample log, or unchanged if they do not reproduce its value."""
    metric, _, filter_name = measure.metric.partition(",")
    rows = samples.get(filter_name)
    if not rows or measure.value is None:
        return measure
    entries = results.configs.get(measure.task, {}).get("metric_list") or []
    declared = next((e.get("aggregation") for e in entries if isinstance(e, dict) and e.get("metric") == metric), None)
    ids = sorted(rows, key=lambda doc_id: (len(doc_id), doc_id))
    table = item_statistics(metric, declared, [rows[doc_id].fields.get(metric) for doc_id in ids], measure.value)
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


def _conditions(results: LmEvalResults, task: str, rows: Mapping[str, Row]) -> dict[str, Any]:
    """Returns the settings that two runs of a task must share to be comparable, with any text reduced to a digest."""
    config, shots = results.configs.get(task, {}), results.shots.get(task) or 0
    source = {name: config.get(name) for name in DATASET_KEYS}
    if isinstance(arguments := source["dataset_kwargs"], dict):
        source["dataset_kwargs"] = {k: v for k, v in arguments.items() if k not in ("token", "cache_dir")} or None
    generation = config.get("generation_kwargs")
    conditions = {
        "version": str(results.versions.get(task)),
        "items": _size(results, task),
        "fewshot": shots,
        "template": (results.chat_template_sha or "none")[:16],
        "system": (results.system_instruction_sha or "none")[:16],
        "generation": {
            name: value if finite(value) is not None else _digest(value)
            for name, value in (generation.items() if isinstance(generation, dict) else ())
        },
        "config": {name: _digest(config[name]) for name in PROMPT_AND_SCORING_KEYS if name in config},
        "dataset": _digest(source),
        "task hash": results.task_hashes.get(task, "")[:16] or None,
    }
    if shots:
        conditions["fewshot seed"] = results.config.get("fewshot_seed")
        conditions["fewshot config"] = _digest([config.get("fewshot_split"), config.get("fewshot_config")])
        conditions["fewshot as turns"] = bool(results.fewshot_as_multiturn and results.chat_template_sha)
    if rows:
        ordered = sorted(rows.items())
        conditions["documents"] = digest([(n, row.get("doc_hash"), row.get("target_hash")) for n, row in ordered])
        # Some chat templates put today's date into every prompt.
        if not results.chat_template_sha:
            conditions["prompts"] = digest([row.get("prompt_hash") for _, row in ordered])
    return conditions
