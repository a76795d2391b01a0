"""Checks a command's paths before the work starts, so that a typo cannot overwrite a run or pass the gate."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import find_results


def check_outputs_are_not_inputs(outputs: Iterable[Path], inputs: Sequence[Path | None]) -> None:
    """Raises `InputError` if an output would overwrite an input file or a sample log beside one."""
    read = [find_results(path).resolve() for path in inputs if path]
    for output in filter(Path.exists, outputs):
        target = output.resolve()
        if target in read or (target.match("samples_*.jsonl") and any(target.parent == path.parent for path in read)):
            raise InputError(f"{output} is one of the inputs. Name another file to write.")


def check_runs_are_distinct(baseline: Path, run: Path) -> None:
    """Raises `InputError` if two different paths lead to the same results file.

    This happens when the new evaluation failed, so that the newest results in its folder are still the baseline's.
    """
    if baseline != run and (found := find_results(run).resolve()) == find_results(baseline).resolve():
        raise InputError(f"{baseline} and {run} are both {found}. Check that the new run wrote its results.")
