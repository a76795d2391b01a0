"""Where each benchmark's data would come from, and whether a folder's tasks all load. Nothing is downloaded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from lm_eval_ext import catalog
from lm_eval_ext.api import Benchmark
from lm_eval_ext.cli.doctor.finding import Finding
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.source import Source

NAMED_TASKS = 3


def check(benchmarks: Sequence[str], data_dir: Path | None) -> Iterator[Finding]:
    """`data_dir` is one benchmark's folder, or holds a folder for each, as `fetch --to` writes them."""
    names = catalog.benchmarks(benchmarks)
    if data_dir is None:
        for benchmark in names.values():
            yield from _check_setting(benchmark, asked=bool(benchmarks))
    elif inner := [name for name in names if (data_dir / name).is_dir()]:
        for name in benchmarks or inner:
            yield from _check_folder(name, data_dir / name)
    elif benchmarks:
        for name in benchmarks:
            yield from _check_folder(name, data_dir)
    else:
        raise InputError(
            f"Whose data is {data_dir}? Run: lm-eval-ext doctor BENCHMARK --data-dir {data_dir}\n"
            f"BENCHMARK is one of {', '.join(names)}."
        )


def _check_setting(benchmark: Benchmark, asked: bool) -> Iterator[Finding]:
    name = benchmark.name
    try:
        source = benchmark.locate()
    except InputError as error:
        yield Finding("FAIL" if asked else "note", f"{name}: {error}")
        return
    yield from _check_folder(name, source.root, needed=asked) if source.kind == "folder" else [_status(source)]


def _status(source: Source) -> Finding:
    if source.kind == "sample":
        return Finding("note", f"{source.benchmark}: the bundled sample, whose scores are not official")
    sizes = [path.stat().st_size for path in source.root.rglob("*") if path.is_file()]
    if not sizes:
        return Finding("note", f"{source.benchmark}: nothing in the cache yet (lm-eval-ext fetch {source.benchmark})")
    return Finding("ok", f"{source.benchmark}: {len(sizes)} files, {sum(sizes) / 2**20:.0f} MiB, in {source.root}")


def _check_folder(name: str, folder: Path, needed: bool = True) -> Iterator[Finding]:
    tasks = catalog.tasks_of(name)
    absent: dict[str, str] = {}
    broken: dict[str, list[str]] = defaultdict(list)
    for task, definition in tasks.items():
        try:
            loaded_task = definition.with_options({"data_dir": folder}).load()
            if "vision" in definition.metadata.needs:  # This reads the images. Other checks download their scorers.
                loaded_task.check(loaded_task.items)
        except Unavailable as error:
            absent[task] = str(error)
        except (InputError, OSError) as error:
            broken[str(error)].append(task)
    loaded = len(tasks) - len(absent) - sum(map(len, broken.values()))
    summary = f"{name}: {loaded} of {len(tasks)} tasks load from {folder}"
    yield Finding("ok" if loaded else "FAIL" if needed else "note", summary)
    if absent:
        yield Finding("note", f"{_first_few(list(absent))}: no data. For the first: {next(iter(absent.values()))}")
    for problem, affected in broken.items():
        yield Finding("FAIL" if loaded or needed else "warn", f"{_first_few(affected)}: {problem}")


def _first_few(tasks: Sequence[str]) -> str:
    rest = len(tasks) - NAMED_TASKS
    return ", ".join(tasks[:NAMED_TASKS]) + (f" and {rest} more" if rest > 0 else "")
