import json
from pathlib import Path
from typing import Any

import click

from lm_eval_ext.cli.options import include_path_option

# Only the results of a live run have this key.
LIVE = '"git_hash"'


def _options(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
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


@click.command()
@click.argument("task")
@click.argument("answers", type=click.Path(exists=True, path_type=Path))
@click.option("--data-dir", metavar="DIR", help="The benchmark's folder, or 'sample'.")
@click.option("--option", "options", multiple=True, metavar="KEY=VALUE", callback=_options, help="A benchmark option.")
@click.option("--partial", is_flag=True, help="Score the answered items even if others have no answer.")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write lm-eval's results layout here.")
@include_path_option
def score(
    task: str,
    answers: Path,
    data_dir: str | None,
    options: dict[str, Any],
    partial: bool,
    output: Path | None,
    include_path: tuple[Path, ...],
) -> None:
    """Score saved answers, without the model.

    ANSWERS is a file or folder in the benchmark's own output format, or what lm_eval's --output_path wrote.

    \b
    Examples:
      lm-eval-ext score shopping_mmlu_skill1 model_output.json
      lm-eval-ext score bfcl_single_turn result/my-model --output results.json
    """
    from lm_eval_ext.errors import InputError
    from lm_eval_ext.results.table import table
    from lm_eval_ext.results.writing import write_results
    from lm_eval_ext.runner.saved import score_saved
    from lm_eval_ext.sources.files import mentions
    from lm_eval_ext.sources.source import rescue_path

    if output and output.is_file() and (output.resolve().is_relative_to(answers.resolve()) or mentions(output, LIVE)):
        raise InputError(f"--output would overwrite the answers in {output}. Name another file.")
    results = score_saved(task, answers, options | ({"data_dir": data_dir} if data_dir else {}), partial, include_path)
    click.echo(table(results))
    if not output and options.get("judge"):  # Its ratings took a model to make.
        output = rescue_path("judged", ".json")
        click.echo(f"The ratings are saved in {output}", err=True)
    if output:
        write_results(results, output)
