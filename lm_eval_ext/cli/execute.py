"""The command `lm-eval-ext execute`, which runs m&ms plans."""

from collections import Counter
from pathlib import Path
from typing import Any

import click


def _pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if not all(text.partition("=")[2] for text in texts):
        raise click.BadParameter(f"write it as {option.metavar}.")
    return dict(text.split("=", 1) for text in texts)


@click.command(short_help="Run m&ms plans and store their results.")
@click.argument("plans")
@click.option("--to", "folder", required=True, type=click.Path(file_okay=False, path_type=Path), help="Results folder.")
@click.option("--tools", type=click.Choice(["simulated", "real"]), default="simulated", show_default=True)
@click.option(
    "--format",
    "plan_format",
    type=click.Choice(["json", "code"]),
    help="The form of gold plan to run.  [default: json]",
)
@click.option("--data-dir", help="The m&ms folder, for `gold` and for the media.")
@click.option("--split", default="test_human_verified_filtered", show_default=True, help="The split of `gold`.")
@click.option("--media-dir", help="The only folder that plans may read.  [default: that of the data]")
@click.option("--tool-model", "models", multiple=True, metavar="TOOL=ID", callback=_pairs, help="A real tool's model.")
@click.option(
    "--endpoint", "endpoints", multiple=True, metavar="SERVICE=URL", callback=_pairs, help="A service's address."
)
@click.option("--device", help="For the tools' models.  [default: cuda, or else cpu]")
def execute(
    plans: str,
    folder: Path,
    tools: Any,
    plan_format: Any,
    data_dir: str | None,
    split: str,
    media_dir: str | None,
    models: dict[str, str],
    endpoints: dict[str, str],
    device: str | None,
) -> None:
    """Run m&ms plans, print their pass rate, and store the results in upstream's layout.

    PLANS is a predictions.json (`export` writes one), a split with gold plans, or the word `gold`.
    A stopped run resumes, and plans that were set aside are tried again.
    """
    from tqdm import tqdm

    from lm_eval_ext.benchmarks.mnms import BENCHMARK, official
    from lm_eval_ext.benchmarks.mnms.data import split_file
    from lm_eval_ext.benchmarks.mnms.execution.batch import execute_jobs, read_jobs
    from lm_eval_ext.benchmarks.mnms.execution.folders import LOG
    from lm_eval_ext.benchmarks.mnms.execution.media import media_folder
    from lm_eval_ext.benchmarks.mnms.execution.real import load_real_tools
    from lm_eval_ext.benchmarks.mnms.execution.simulated import SimulatedTools
    from lm_eval_ext.benchmarks.mnms.options import MnmsOptions

    source = BENCHMARK.locate(data_dir)
    jobs = read_jobs(split_file(source, split) if plans == "gold" else Path(plans), plan_format)
    real = load_real_tools(MnmsOptions(tools=tools, tool_models=models, endpoints=endpoints, tool_device=device))
    media = media_folder(source, media_dir)
    if real and source.kind == "official" and not media_dir:
        official.download_media(source.root, named_in=str([job.plan for job in jobs]))
    tool_config = {"tools": tools, "models": real.models.ids if real else None}
    running = execute_jobs(jobs, real or SimulatedTools(), media, folder, tool_config)
    lines = list(tqdm(running, total=len(jobs), unit="plan", disable=None, leave=False))

    ran = [line["res"] for line in lines if line["res"] is not None]
    rate = f"{sum(ran) / len(ran):.4f}" if ran else "none"
    click.echo(f"{'pass_rate' if real else 'pass_rate_simulated'}: {rate} ({sum(ran)} of {len(ran)} plans)")
    for why, count in Counter(line["msg"] for line in lines if line["res"] is None).most_common():
        click.echo(f"Set aside, {count} of {len(lines)}: {why}")
    click.echo(f"Each plan's outcome is in {folder / LOG}")
