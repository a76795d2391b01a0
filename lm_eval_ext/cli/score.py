from pathlib import Path
from typing import Any

import click

from lm_eval_ext.cli.options import benchmark_options, data_dir_option, include_path_option

# Only the results of a live run have this key.
LIVE = '"git_hash"'


@click.command()
@click.argument("task")
@click.argument("answers", type=click.Path(exists=True, path_type=Path))
@data_dir_option
@benchmark_options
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
    from lm_eval_ext.results.writing import require_writable, write_results
    from lm_eval_ext.runner.journal import RunJournal
    from lm_eval_ext.runner.saved import score_saved
    from lm_eval_ext.sources.files import mentions
    from lm_eval_ext.sources.source import rescue_path

    if output and output.is_file() and (output.resolve().is_relative_to(answers.resolve()) or mentions(output, LIVE)):
        raise InputError(f"--output would overwrite the answers in {output}. Name another file.")
    if output:
        require_writable(output.parent, f"--output {output}")
    journal = RunJournal()
    with journal.advising_on_failure():
        given = options | ({"data_dir": data_dir} if data_dir else {})
        results = score_saved(
            task, answers, given, partial, include_path, journal, bool(output or options.get("judge"))
        )
        click.echo(table(results))
        if not output and options.get("judge"):  # Its ratings took a model to make.
            output = rescue_path("judged", ".json")
            write_results(results, output)
            click.echo(f"The ratings are saved in {output}", err=True)
        elif output:
            write_results(results, output)
    journal.remove()
