"""The `lm-eval-ext baseline` command."""

from pathlib import Path

import click


@click.command(short_help="Save a run's scores in a small file to commit.")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path, dir_okay=False), required=True, help="A .json file.")
def baseline(run: Path, output: Path) -> None:
    """Save RUN's scores, item by item, in a small file without prompts, replies or keys.

    \b
    Example:
      lm-eval-ext baseline out/bf16 --output baseline.json
      lm-eval-ext compare baseline.json out/fp8
      pytest baseline.json --lm-eval-run out/fp8
    """
    from lm_eval_ext.analysis.baseline import read_snapshot, write_baseline
    from lm_eval_ext.analysis.display import describe_diagnoses, join_truncated, printable
    from lm_eval_ext.analysis.path_checks import check_outputs_are_not_inputs
    from lm_eval_ext.logs import log

    check_outputs_are_not_inputs([output], [run])
    snapshot = read_snapshot(run)
    write_baseline(snapshot, output)
    for line in describe_diagnoses({"The run": snapshot.diagnoses}):
        log.warning("%s", printable(line))
    scores = (measure for measure in snapshot.measures if not measure.secondary)
    unpaired = (m.task for m in scores if m.task in snapshot.conditions and not m.ids and not m.members)
    if tasks := list(dict.fromkeys(unpaired)):
        log.warning(
            "No per-item scores for %s. With --log_samples, comparisons find smaller drops.", join_truncated(tasks)
        )
    count = len(snapshot.conditions)
    click.echo(f"Wrote {output}: {count} task{'s' * (count != 1)}, {output.stat().st_size / 1000:,.1f} kB.")
