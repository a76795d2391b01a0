from pathlib import Path

import click


@click.command()
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.option("--to", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR")
def export(run: Path, to: Path) -> None:
    """Write a run in its benchmarks' own formats.

    RUN is a results file, or the folder that holds one.

    \b
    Example:
      lm-eval-ext export run --to submission
    """
    from lm_eval_ext import catalog
    from lm_eval_ext.errors import InputError
    from lm_eval_ext.results.record import read_run

    saved = read_run(run)
    names = (task.signature.task for task in saved.record.tasks.values())
    exporters = dict.fromkeys(catalog.definition(name).benchmark.export for name in names if catalog.find(name))
    written = [path for write in exporters if write for path in write(saved, to)]
    if not written:
        raise InputError(f"{saved.path} holds no task that has an upstream format.")
    click.echo("\n".join(map(str, written)))
