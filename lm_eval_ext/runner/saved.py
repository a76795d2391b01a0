"""Scores answers that were saved earlier: upstream's output files, sample logs or a results file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext import catalog
from lm_eval_ext.api import BenchmarkTask
from lm_eval_ext.catalog import TaskDefinition
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.results.lm_eval_layout import to_lm_eval_results
from lm_eval_ext.results.logged_answers import LoggedAnswers, find_logged
from lm_eval_ext.results.record import Signature
from lm_eval_ext.results.reload import require_same_data, with_saved_folders, with_saved_options
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.runner.customisation import Customiser
from lm_eval_ext.runner.journal import RunJournal
from lm_eval_ext.runner.scoring import score_task, sign

# These keys of a task file act while the model runs, so saved answers cannot get them afterwards.
_LIVE_ONLY = ("doc_to_text", "filter_list")


def score_saved(
    name: str,
    path: Path,
    options: Mapping[str, Any] | None = None,
    partial: bool = False,
    include_path: Sequence[Path] = (),
    journal: RunJournal | None = None,
    with_samples: bool = True,
) -> dict[str, Any]:
    """Returns lm-eval's results layout. With `partial`, the files may answer only some items.

    A judge's ratings are written to `journal`, which the caller removes once it has stored the results.
    """
    ratings = journal or RunJournal()
    groups = catalog.groups_in(name, include_path)
    definitions = [catalog.definition(leaf, include_path) for leaf in catalog.leaves_among(name, groups)]
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    logged, logged_names = find_logged(path, definitions)
    task_results, reasons = [], []
    for definition in definitions:
        try:
            if logged_names and definition.name not in logged:
                raise Unavailable(f"{path} holds answers to {', '.join(logged_names)}, not to {definition.base}.")
            task_results.append(_score(definition, path, logged.get(definition.name), options or {}, partial, ratings))
        except Unavailable as reason:
            reasons.append(reason)
    if not task_results:
        raise reasons[0]
    # Upstream's files need not say which task they answer, so several of a group's tasks may have read the same one.
    if not logged and len(task_results) > (len(list(path.rglob("*.json*"))) if path.is_dir() else 1):
        names = " or ".join(result.name for result in task_results)
        raise InputError(f"{path} holds one task's answers. Name that task ({names}), or give {name} a file for each.")
    for skipped in reasons:
        log.warning("Left out: %s", skipped)
    model = next(
        (dict(found.model) for found in logged.values() if found.model),
        {"name": path.name if path.is_dir() else path.stem},
    )
    if any(group.aggregated_by_lm_eval for group in groups.values()):
        log.warning("Only lm_eval works out the total of %s. Its tasks are scored one by one.", name)
        groups = {}
    if journal is None:
        ratings.remove()
    return to_lm_eval_results(task_results, groups, model, with_samples)


def _score(
    definition: TaskDefinition,
    path: Path,
    logged: LoggedAnswers | None,
    options: Mapping[str, Any],
    partial: bool,
    journal: RunJournal,
) -> TaskResult:
    _refuse_live_only_changes(definition, logged)
    customiser = Customiser(definition.customisations)
    if logged:
        as_run = with_saved_options(definition, logged.signature, logged.data_dir)
        task = with_saved_folders(as_run, logged.details).with_options(options).load()
        require_same_data(task, logged.signature)
        answers, signature = logged.answers, _resigned(definition, task, logged.signature)
    else:
        task = definition.with_options(options).load(path)
        saved = task.read_answers(path)
        answers, signature = dict(saved.answers), sign(definition, task, {**task.settings(None), **saved.settings})
    items = [item for item in task.items if item.id in answers]
    if len(items) < len(answers):
        stranger = min(answers.keys() - {item.id for item in items})
        raise InputError(
            f"{path} answers '{stranger}', which {definition.name} lacks. Name the data it was run on: --data-dir."
        )
    # A run may have had a limit, but its sample log must hold all that it answered.
    if not items or (len(items) < (logged.count if logged else len(task.items)) and not partial):
        absent = next(item.id for item in task.items if item.id not in answers)
        raise InputError(
            f"{path} has too few answers for {definition.name}: {len(items)} of {len(task.items)}, with none for "
            f"'{absent}'. To score just those, add --partial."
        )
    chosen = [answers[item.id] for item in items]
    if task.judge:
        from lm_eval_ext.runner.judge.review import review

        chosen = list(review(task, items, chosen, journal))
    # The answers were given to the run's wording, whichever this folder holds.
    reworded = signature.wording != task.provenance.wording and task.spec.source.kind != "sample"
    marks = ["own wording"] * reworded + ["partial"] * (len(items) < len(task.items))
    counts: dict[str, Any] = {"replies": {}}
    if logged:
        counts = {"replies": logged.replies, "usage": logged.usage, "item_usage": logged.item_usage}
    return score_task(definition, task, signature, items, chosen, customiser=customiser, extra_marks=marks, **counts)


def _resigned(definition: TaskDefinition, task: BenchmarkTask[Any], old: Signature) -> Signature:
    """Returns a run's signature with today's version, options and added metrics. What only the run knew is kept."""
    fresh = sign(definition, task, task.settings(None))
    kept = {key: value for key, value in old.options.items() if key != "metric_list"}
    known = {key: value for key, value in fresh.options.items() if value is not None and key not in _LIVE_ONLY}
    return msgspec.structs.replace(old, version=fresh.version, options=kept | known)


def _refuse_live_only_changes(definition: TaskDefinition, logged: LoggedAnswers | None) -> None:
    wanted, applied = definition.customisations.digests(), logged.signature.options if logged else {}
    for key in _LIVE_ONLY:
        if key in wanted and wanted[key] != applied.get(key):
            raise InputError(
                f"{definition.name} has a {key} that these answers were not made with. Run it through lm_eval, "
                "where --use_cache reuses the replies to unchanged prompts."
            )
