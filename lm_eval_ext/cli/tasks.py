"""`lm-eval-ext tasks` lists the tasks, or describes one of them."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lm_eval_ext.cli.options import include_path_option

if TYPE_CHECKING:
    from lm_eval_ext.catalog import TaskDefinition


@click.command(short_help="List the tasks, or describe one.")
@click.argument("pattern", default="*")
@include_path_option
def tasks(pattern: str, include_path: tuple[Path, ...]) -> None:
    """List tasks and groups with their size, needs and description. Nothing is downloaded.

    PATTERN is part of a name, or has shell wildcards. A group's name lists its tasks, and a task's name shows its
    options, metrics and the fields of its data.

    \b
    Examples:
      lm-eval-ext tasks 'bfcl_*_fc'
      lm-eval-ext tasks shopping_mmlu_skill1
    """
    from lm_eval_ext import catalog

    known = catalog.task_files(include_path)
    if pattern not in known:
        names = [
            name
            for name in sorted(known)
            if fnmatch.fnmatch(name.lower(), pattern.lower()) or pattern.lower() in name.lower()
        ]
        if not names:
            raise catalog.no_such_task(pattern, known)
        click.echo(_listing(names, include_path))
    elif groups := catalog.groups_in(pattern, include_path):
        click.echo(_listing([*groups, *catalog.leaves_among(pattern, groups)], include_path))
    else:
        click.echo("\n".join(_description(catalog.definition(pattern, include_path), known[pattern])))


def _listing(names: Sequence[str], include_path: Sequence[Path]) -> str:
    from lm_eval_ext import catalog

    rows = []
    for name in names:
        group = catalog.group(name, include_path)
        members = [catalog.find(leaf, include_path) for leaf in catalog.leaves(name, include_path)]
        if not all(members):  # The group holds lm-eval's own tasks.
            continue
        facts = [member["metadata"] for member in members if member]
        sizes = [each.get("items") for each in facts]
        needs = dict.fromkeys(need for each in facts for need in each.get("needs", ()))
        description = group.description if group else facts[0].get("description", "")
        size = f"{sum(sizes):,}" if all(sizes) else ""
        rows.append([name, "group" if group else "task", size, ", ".join(needs), description])
    return _table(rows, ["Name", "Kind", "Items", "Needs", "Description"], colalign=("left", "left", "right"))


def _description(definition: "TaskDefinition", file: Path) -> Iterator[str]:
    facts, benchmark = definition.metadata, definition.benchmark
    generation = {**definition.generation_kwargs, **definition.generation_overrides}
    yield f"{definition.name}: {facts.description}\n"
    summary = {
        "Version": facts.version,
        "Items": f"{facts.items:,}" if facts.items else "as many as the data holds",
        "Needs": ", ".join(facts.needs) or "nothing more",
        "Generation": ", ".join(f"{key}={value}" for key, value in generation.items()),
        "File": file,
    }
    yield _table(list(summary.items()), ())
    yield f"""\nOptions, given as --metadata '{{"{benchmark.name}": {{...}}}}'"""
    yield _table(
        [("data_dir", "path", "null"), *_options(benchmark.options, definition.options)], ["Option", "Type", "Default"]
    )
    metrics = [
        (name, "higher" if m.higher_is_better else "lower", m.description) for name, m in definition.metrics.items()
    ]
    yield "\n" + _table(metrics or [("score", "higher", "")], ["Metric", "Better", "Meaning"])
    if facts.fields:
        yield "\n" + _table(list(facts.fields.items()), ["Field of the data", "Holds"])


def _options(options_type: type, declared: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    import msgspec

    schemas = msgspec.json.schema_components([options_type])[1]
    for name, option in schemas[options_type.__name__].get("properties", {}).items():
        default = declared.get(name, option.get("default", {}))
        yield (
            name,
            _type_name(schemas.get(option.get("$ref", "").rpartition("/")[2], option)),
            msgspec.json.encode(default).decode(),
        )


def _type_name(schema: Mapping[str, Any]) -> str:
    """Returns a JSON Schema's type in a few words."""
    if "anyOf" in schema:
        return " or ".join(_type_name(choice) for choice in schema["anyOf"] if choice.get("type") != "null")
    return " | ".join(map(str, schema["enum"])) if "enum" in schema else schema.get("type", "object")


def _table(rows: Sequence[Sequence[Any]], headers: Sequence[str], **options: Any) -> str:
    from tabulate import tabulate

    return tabulate(rows, headers, "simple" if headers else "plain", disable_numparse=True, **options if rows else {})
