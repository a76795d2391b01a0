from pathlib import Path

import click


@click.command()
@click.argument("benchmarks", nargs=-1)
@click.option("--to", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Instead of the cache.")
def fetch(benchmarks: tuple[str, ...], to: Path | None) -> None:
    """Download benchmarks, with all that scoring needs.

    Without names it fetches every benchmark. A folder can be moved to a machine without a network.

    \b
    Example:
      lm-eval-ext fetch shopping_mmlu bfcl --to /data/evals
      export LM_EVAL_EXT_DATA=/data/evals
    """
    from lm_eval_ext import catalog
    from lm_eval_ext.errors import InputError
    from lm_eval_ext.sources.source import official_folder

    chosen = catalog.benchmarks(benchmarks)
    failures = []
    for name, benchmark in chosen.items():
        if benchmark.fetch is None:
            click.echo(f"{name}: nothing to download")
            continue
        folder = to / name if to else official_folder(name)
        try:
            benchmark.fetch(folder)
            click.echo(f"{name}: {folder}")
        except InputError as error:
            failures.append(f"{name}: {error}")
    if failures:
        raise InputError("\n".join(failures))
