"""A slip in a name must neither cost a finished run nor pass the gate."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import find_results


def check_outputs_are_not_inputs(outputs: Iterable[Path], inputs: Sequence[Path | None]) -> None:
    read = [find_results(path).resolve() for path in inputs if path]
    for output in filter(Path.exists, outputs):
        target = output.resolve()
        if target in read or (target.match("samples_*.jsonl") and any(target.parent == path.parent for path in read)):
            raise InputError(f"{output} is one of the inputs. Name another file to write.")


def check_runs_are_distinct(baseline: Path, run: Path) -> None:
    """Where the new evaluation failed, its folder's newest results may be the baseline itself."""
    if baseline != run and (found := find_results(run).resolve()) == find_results(baseline).resolve():
        raise InputError(f"{baseline} and {run} are both {found}. Check that the new run wrote its results.")
