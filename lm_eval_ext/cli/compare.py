"""The `lm-eval-ext compare` command."""

from pathlib import Path

import click

FILE = click.Path(path_type=Path, dir_okay=False, allow_dash=True)


@click.command(short_help="Say whether a run is worse than a baseline, or which of two models is better.")
@click.argument("baseline", type=click.Path(path_type=Path))
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--config", type=FILE, help="A YAML file of tolerances and floors.")
@click.option("--tolerance", type=float, help="The drop to allow, as 0.01 for one point.  [default: 0]")
@click.option("--require-power", is_flag=True, help="Demand enough items to detect a drop of the tolerance.")
@click.option("--models", is_flag=True, help="Say which run is better, although they were asked in different ways.")
@click.option("--items", is_flag=True, help="List every item that got worse or better.")
@click.option("--markdown", type=FILE, help="Write a summary for a pull request.")
@click.option("--json", type=FILE, help="Write every figure and item id.")
@click.option("--junit", type=FILE, help="Write JUnit XML.")
def compare(
    baseline: Path,
    run: Path,
    config: Path | None,
    tolerance: float | None,
    require_power: bool,
    models: bool,
    items: bool,
    **outputs: Path | None,
) -> None:
    """Say whether RUN is worse than BASELINE by more than chance explains.

    Each argument is a results file, the folder that holds one, or a file from `lm-eval-ext baseline`. An output named -
    is printed in place of the table. The exit status is 0 for a pass, 1 for a regression, 2 if the runs are not
    comparable, and 3 if the run is too small to judge a large loss. With --models it is 0 whichever run is better.

    \b
    Examples:
      lm-eval-ext compare out/bf16 out/fp8
      lm-eval-ext compare baseline.json out/new --config gate.yaml --markdown gate.md --junit gate.xml
      lm-eval-ext compare out/llama out/qwen --models
    """
    import msgspec

    from lm_eval_ext.analysis import formats, gate
    from lm_eval_ext.analysis.baseline import read_snapshot
    from lm_eval_ext.analysis.gate_config import read_gate_config
    from lm_eval_ext.analysis.model_comparison import compare_models
    from lm_eval_ext.analysis.path_checks import check_outputs_are_not_inputs, check_runs_are_distinct
    from lm_eval_ext.sources.files import write_text

    wanted = {name: path for name, path in outputs.items() if path}
    if len(set(wanted.values())) < len(wanted):
        raise click.UsageError("Give each output its own file.")
    if models and (config or tolerance is not None or require_power or "junit" in wanted):
        raise click.UsageError(
            "--models is not a gate, so it takes no --config, --tolerance, --require-power or --junit."
        )
    check_outputs_are_not_inputs(wanted.values(), [baseline, run, config])
    check_runs_are_distinct(baseline, run)
    gate_config = read_gate_config(config)
    if tolerance is not None:
        if not 0 <= tolerance < float("inf"):
            raise click.BadParameter("it must be 0 or more.", param_hint="--tolerance")
        gate_config = msgspec.structs.replace(gate_config, tolerance=tolerance)
    if require_power:
        gate_config = msgspec.structs.replace(gate_config, require_power=True)
    before, after = read_snapshot(baseline), read_snapshot(run)
    comparison = compare_models(before, after) if models else gate.compare(before, after, gate_config)
    writers = {"markdown": formats.as_markdown, "json": formats.as_json, "junit": formats.as_junit}
    shown = None
    for name, path in wanted.items():
        if path == Path("-"):
            shown = writers[name](comparison)
        else:
            write_text(path, writers[name](comparison))
    click.echo(shown or formats.as_text(comparison, items), nl=False)
    raise SystemExit(comparison.exit_status)
