"""Command-line options that several commands take."""

from pathlib import Path

import click

include_path_option = click.option(
    "--include-path",
    "--include_path",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="A folder of further task files, as lm_eval takes it.",
)
