"""The `lm-eval-ext report` command."""

import os
from pathlib import Path

import click


@click.command(short_help="Write an HTML page about one or several runs.")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", type=click.Path(path_type=Path, dir_okay=False), default="report.html", show_default=True
)
@click.option("--name", "names", multiple=True, help="What to call each run, in order.  [default: its model]")
@click.option(
    "--images", type=click.IntRange(0), default=300, show_default=True, help="The most thumbnails to include."
)
@click.option("--rescore", is_flag=True, help="Without sample logs, score again to get questions, gold and reasons.")
def report(runs: tuple[Path, ...], output: Path, names: tuple[str, ...], images: int, rescore: bool) -> None:
    """Write one self-contained page: scores, a leaderboard, error types and a searchable list of items.

    Each RUN is a results file or the folder that holds one. Run lm_eval with --log_samples to see the prompts.
    Runs of one model on different tasks share a column, and so do such runs with the same --name.

    \b
    Examples:
      lm-eval-ext report out/run
      lm-eval-ext report out/bf16 out/fp8 --name bfloat16 --name FP8 --output fp8.html
    """
    from lm_eval_ext.analysis.display import printable
    from lm_eval_ext.analysis.path_checks import check_outputs_are_not_inputs
    from lm_eval_ext.analysis.report.labelled_runs import load_labelled_runs
    from lm_eval_ext.analysis.report.page import write_report
    from lm_eval_ext.logs import log

    check_outputs_are_not_inputs([output], runs)
    if not rescore:
        os.environ["HF_HUB_OFFLINE"] = "1"  # Thumbnails are not worth downloading a data set for.
    for note in write_report(load_labelled_runs(runs, names), output, images, rescore):
        log.warning("%s", printable(note))
    click.echo(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
