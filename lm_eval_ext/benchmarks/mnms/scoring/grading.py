"""Grades a folder of executed plans against a folder of gold results."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from lm_eval_ext.api import Verdict
from lm_eval_ext.benchmarks.mnms import official
from lm_eval_ext.benchmarks.mnms.data import id_order
from lm_eval_ext.benchmarks.mnms.execution.batch import read_log
from lm_eval_ext.benchmarks.mnms.execution.folders import PLAIN_NAME, read_results, results_root
from lm_eval_ext.benchmarks.mnms.scoring.final_results import KEYS, Compare, gold_keys, key_scores
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.statistics import estimate
from lm_eval_ext.sources.files import write_text
from lm_eval_ext.sources.source import Source


@dataclass(frozen=True)
class Grades:
    # There is one verdict for each request, with a metric for each kind of output in its gold.
    verdicts: list[Verdict]
    simulated: bool
    partial: bool
    # Maps each note for the summary to the number of cases that it applies to.
    notes: dict[str, int]

    def summary(self) -> list[str]:
        total = estimate(self.verdicts)
        error = "" if total.stderr is None else f" ± {total.stderr:.4f}"
        name = "final_result_simulated" if self.simulated else "final_result"
        lines = [f"{name}{' (partial)' * self.partial}: {total.value:.4f}{error} (n={len(self.verdicts)})"]
        for key in KEYS:
            if scores := [verdict.metrics[key] for verdict in self.verdicts if key in verdict.metrics]:
                lines.append(f"  {key}: {fmean(scores):.4f} (n={len(scores)})")
        return lines + [f"{note}: {count}" for note, count in self.notes.items() if count]


def default_gold(source: Source) -> Path:
    if source.kind == "official":
        return official.download_gold_results(source.root)
    if not (source.root / official.GOLD_RESULTS).is_file():
        raise InputError(f"{source.root} has no {official.GOLD_RESULTS}. Name the gold results with --gold.")
    return source.root / official.GOLD_RESULTS


def grade_folders(gold_location: Path, location: Path, similarity: Compare) -> Grades:
    roots = results_root(gold_location), results_root(location)
    gold, predicted = map(read_results, roots)
    gold_log, log = map(read_log, roots)
    simulated = {any(line.get("tools") == "simulated" for line in lines.values()) for lines in (gold_log, log)}
    if len(simulated) > 1:
        raise InputError("Simulated results cannot be compared with real ones. Execute both with --tools real.")
    if not (predicted or log):
        raise InputError(f"{location} holds no ID/result.json. Name the folder that `execute --to` wrote.")
    gold = {key: stored for key, stored in gold.items() if gold_keys(stored) and PLAIN_NAME.fullmatch(key)}
    set_aside = {key for key in gold if key in log and log[key]["res"] is None}
    # Plans may not have run because of --limit or a stopped run. Only a log tells them from plans that failed.
    not_run = gold.keys() - log.keys() - predicted.keys() if log else set()
    tasks = sorted(gold.keys() - set_aside - not_run, key=id_order)
    if not tasks:
        raise InputError(
            f"No task is left to grade: {gold_location} has {len(gold)}, of which {len(not_run)} were not executed "
            f"in {location} and {len(set_aside)} were set aside."
        )
    verdicts = []
    for key in tqdm(tasks, unit="task", disable=None, leave=False):
        scores = key_scores(gold[key], predicted.get(key), similarity)
        verdicts.append(Verdict(key, fmean(scores.values()), metrics=scores))
    notes = {
        "Tasks without a predicted result, which score 0": len(set(tasks) - predicted.keys()),
        "Tasks left out because they were not executed": len(not_run),
        "Tasks left out because a tool was unavailable": len(set_aside),
        "Tasks left out because they have no gold result": len({*gold_log, *log, *predicted} - gold.keys()),
        "Pickled nodes, of which only the image was read": sum(
            one.pickled for one in [*gold.values(), *predicted.values()]
        ),
    }
    return Grades(verdicts, simulated.pop(), bool(not_run), notes)


def write_scores(grades: Grades, path: Path) -> None:
    """Writes upstream's CSV of scores. The ids are plain names, so none needs quoting."""
    write_text(path, "task_id,avg_score\n" + "".join(f"{one.id},{round(one.score, 4)}\n" for one in grades.verdicts))
