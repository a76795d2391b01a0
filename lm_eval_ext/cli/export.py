import dataclasses
from pathlib import Path

import click


@click.command()
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.option("--to", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
@click.option("--price-input", type=click.FloatRange(0), metavar="DOLLARS", help="For a million prompt tokens.")
@click.option("--price-cached", type=click.FloatRange(0), metavar="DOLLARS", help="For a million cached ones.")
@click.option("--price-output", type=click.FloatRange(0), metavar="DOLLARS", help="For a million output tokens.")
def export(
    run: Path, to: Path, price_input: float | None, price_cached: float | None, price_output: float | None
) -> None:
    """Write a run in its benchmarks' own formats.

    RUN is a results file, or the folder that holds one. With prices, BFCL's leaderboard files get a cost.

    \b
    Example:
      lm-eval-ext export run --to submission
    """
    from lm_eval_ext import catalog
    from lm_eval_ext.errors import InputError
    from lm_eval_ext.results.record import read_run
    from lm_eval_ext.results.usage import Prices

    prices = None
    if price_input is not None and price_output is not None:
        prices = Prices(price_input, price_output, price_cached)
    elif (price_input, price_cached, price_output) != (None, None, None):
        raise click.UsageError("A cost needs both --price-input and --price-output.")
    saved = dataclasses.replace(read_run(run), prices=prices)
    names = (task.signature.task for task in saved.record.tasks.values())
    exporters = dict.fromkeys(catalog.definition(name).benchmark.export for name in names if catalog.find(name))
    written = [path for write in exporters if write for path in write(saved, to)]
    if not written:
        raise InputError(f"{saved.path} holds no task that has an upstream format.")
    click.echo("\n".join(map(str, written)))
