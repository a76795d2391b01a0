"""`lm-eval-ext estimate` says how large a run would be."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lm_eval_ext.cli.options import benchmark_options, data_dir_option, include_path_option

if TYPE_CHECKING:
    from lm_eval_ext.catalog import TaskDefinition
    from lm_eval_ext.runner.estimate import CostEstimate

# Without --download, a benchmark's tasks are not counted if its official files are larger than this in all.
MAX_DOWNLOAD_BYTES = 200 * 10**6
HEADERS = ("Task", "Items", "Requests", "Prompt tokens", "Distinct", "Most output tokens", "Known download")


@click.command(short_help="Count a run's requests and tokens, without a model.")
@click.argument("tasks", nargs=-1, required=True)
@click.option("--tokenizer", metavar="NAME", help="A Hub model or a folder.  [default: the default model's]")
@click.option("--limit", type=click.FloatRange(0), help="As for lm_eval.")
@click.option("--num-fewshot", "--num_fewshot", type=click.IntRange(0), help="As for lm_eval.")
@click.option("--apply-chat-template", "--apply_chat_template", is_flag=True, help="As for lm_eval.")
@click.option("--gen-kwargs", "--gen_kwargs", default="", metavar="K=V,...", help="As for lm_eval.")
@click.option("--download", is_flag=True, help="Count tasks with large data too, and download what is missing.")
@data_dir_option
@benchmark_options
@include_path_option
def estimate(
    tasks: tuple[str, ...],
    tokenizer: str | None,
    download: bool,
    data_dir: str | None,
    options: dict[str, Any],
    include_path: tuple[Path, ...],
    **arguments: Any,
) -> None:
    """Estimate the size of a run of TASKS: its items, requests, tokens and download. No weights are loaded.

    \b
    Example:
      lm-eval-ext estimate bfcl_single_turn,mnms --tokenizer Qwen/Qwen3-8B
    """
    from lm_eval.utils import simple_parse_args_string
    from tabulate import tabulate

    from lm_eval_ext import catalog
    from lm_eval_ext.errors import Unavailable
    from lm_eval_ext.logs import log
    from lm_eval_ext.runner.estimate import estimate_task

    names = [name for listed in tasks for name in listed.split(",")]
    leaves = dict.fromkeys(leaf for name in names for leaf in catalog.leaves(name, include_path))
    given = options | ({"data_dir": data_dir} if data_dir else {})
    definitions = [catalog.definition(leaf, include_path).with_options(given) for leaf in leaves]
    loaded = _load_tokenizer(tokenizer)
    arguments["gen_kwargs"] = simple_parse_args_string(arguments["gen_kwargs"])
    counted: dict[str, CostEstimate] = {}
    notes = [f"Tokens are those of {loaded.name_or_path}. Thinking, images and a judge are not counted."]
    # Not every task's size is known, so a benchmark is judged by all of its tasks.
    too_large = {
        name
        for name in {each.benchmark.name for each in definitions if not download}
        if _download_bytes([each.with_options(given) for each in catalog.tasks_of(name).values()]) > MAX_DOWNLOAD_BYTES
    }
    for definition in definitions:
        if definition.benchmark.name in too_large:
            notes.append(f"To count the tasks of {definition.benchmark.name}, whose data is large, add --download.")
            continue
        try:
            counted[definition.name] = estimate_task(definition, loaded, arguments)
        except Unavailable as reason:
            if definition.name in names:
                raise
            log.warning("%s is not counted: %s", definition.name, reason)
    if any(each.has_follow_ups for each in counted.values()):
        notes.append(
            "* In these dialogues every reply is taken to be empty. Real ones have longer prompts, and other turns."
        )
    rows = [_row(each.name, [each], [counted[each.name]] if each.name in counted else []) for each in definitions]
    rows += [_row("Total", definitions, list(counted.values()))] if len(rows) > 1 else []
    click.echo(tabulate(rows, HEADERS, disable_numparse=True, colalign=("left", *["right"] * 6)))
    click.echo("\n" + "\n".join(dict.fromkeys(notes)))


def _load_tokenizer(name: str | None) -> Any:
    from lm_eval_ext.errors import InputError
    from lm_eval_ext.models.loading.default import DEFAULT_MODEL
    from lm_eval_ext.models.loading.tokenizer import load_tokenizer

    try:
        return load_tokenizer(name or DEFAULT_MODEL)
    except (OSError, ValueError) as error:
        raise InputError(f"The tokenizer of {name or DEFAULT_MODEL} does not load: {error}") from error


def _download_bytes(definitions: Sequence["TaskDefinition"]) -> int:
    """Returns the size of the official files that these tasks read, whether or not they are in the cache."""
    official = (each for each in definitions if each.benchmark.locate(each.options.get("data_dir")).kind == "official")
    return sum({file: size for each in official for file, size in each.metadata.downloads.items()}.values())


def _row(name: str, definitions: Sequence["TaskDefinition"], counted: Sequence["CostEstimate"]) -> list[str]:
    from lm_eval_ext.runner.estimate import distinct_tokens

    size = _download_bytes(definitions)
    download = f"{size / 1e6:,.1f} MB" if size else ""
    if not counted:
        items = [each.metadata.items or 0 for each in definitions]
        return [name, f"{sum(items):,}" if all(items) else "", "", "", "", "", download]
    figures = (
        sum(each.items for each in counted),
        sum(len(each.prompts) for each in counted),
        sum(each.prompt_tokens for each in counted),
        distinct_tokens(prompt for each in counted for prompt in each.prompts),
        sum(each.max_output_tokens for each in counted),
    )
    return [
        name + " *" * any(each.has_follow_ups for each in counted),
        *(f"{figure:,}" for figure in figures),
        download,
    ]
