"""Command-line options that several commands take."""

import json
from pathlib import Path
from typing import Any

import click


def _parse_pairs(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    options = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write it as KEY=VALUE, not '{pair}'.")
        try:
            options[key] = json.loads(text)
        except ValueError:
            options[key] = text
    return options


data_dir_option = click.option("--data-dir", metavar="DIR", help="The benchmark's folder, or 'sample'.")
benchmark_options = click.option(
    "--option", "options", multiple=True, metavar="KEY=VALUE", callback=_parse_pairs, help="A benchmark option."
)
include_path_option = click.option(
    "--include-path",
    "--include_path",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="A folder of further task files, as lm_eval takes it.",
)
