"""Picks the data files that a task names, and reads them."""

import re
from dataclasses import dataclass

from lm_eval_ext.benchmarks.shopping_mmlu.items import ShoppingFile, read_skill, read_task, task_name
from lm_eval_ext.benchmarks.shopping_mmlu.options import ShoppingDataset
from lm_eval_ext.benchmarks.shopping_mmlu.upstream import DataFiles
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.files import Readable
from lm_eval_ext.sources.skipping import Skips

_SKILL = re.compile(r"skill\d", re.IGNORECASE)


@dataclass(frozen=True)
class Selection:
    """The data of one task."""

    task_wise: bool
    # The keys are the files' names without `_dataset` and the suffix.
    files: dict[str, ShoppingFile]
    official: bool
    # Why each official row or file that could not be used was left out.
    skipped: list[str]


def select(data: DataFiles, dataset: ShoppingDataset) -> Selection:
    name = dataset.name
    if dataset.protocol:
        task_wise = dataset.protocol == "task_wise"
    else:
        skills = {task_name(file).lower() for file in data.files.get("skills", ())}
        task_wise = not _SKILL.fullmatch(name or "") and (name or "").lower() not in skills
    found = _task_files(data, name) if task_wise else _skill_files(data, name)
    official = [data.is_official(folder, file) for folder, file in found]
    files: dict[str, ShoppingFile] = {}
    places: dict[str, Readable] = {}
    skipped: list[str] = []
    for (folder, file), is_official in zip(found, official, strict=True):
        skips = Skips(is_official, skipped)
        with skips.record():
            if (twin := places.setdefault(task_name(file) if task_wise else "", file)) is not file:
                raise InputError(f"{file} and {twin} both claim to be {name or task_name(file)}. Keep one.")
            files[task_name(file)] = read_task(folder, file, skips) if task_wise else read_skill(file, skips)
    if not files:
        raise Unavailable(f"None of its data can be used. {skipped[0]}")
    return Selection(
        task_wise, files, all(official) and (name is not None or len(found) == data.official_task_files), skipped
    )


def _skill_files(data: DataFiles, skill: str | None) -> list[tuple[str, Readable]]:
    """Returns the files in `skills/` whose names start with `skill`, each with that folder."""
    if skill is None:
        raise InputError("A skill-wise task must name its skill in dataset_kwargs, as in 'name: skill1'.")
    start = re.compile(rf"{re.escape(skill)}(?!\d)", re.IGNORECASE)

    def matches(file: Readable) -> bool:
        # A single file whose name gives no skill is the first one, so that the group runs it once.
        return bool(start.match(file.name)) or (data.single and skill == "skill1" and not _SKILL.match(file.name))

    if not (files := [("skills", file) for file in data.files.get("skills", ()) if matches(file)]):
        raise _absent(data, f"has no file in skills/ whose name starts with {skill}.")
    return files


def _task_files(data: DataFiles, wanted: str | None) -> list[tuple[str, Readable]]:
    """Returns the task file of that name with its folder, or every task file if `wanted` is None."""
    files = [(folder, file) for folder, found in data.files.items() if folder != "skills" for file in found]
    names = [task_name(file) for _, file in files]
    chosen = [file for file, name in zip(files, names, strict=True) if wanted is None or wanted.lower() == name.lower()]
    if not chosen:
        which = f" for '{wanted}'" if wanted else ""
        raise _absent(data, f"has no task file{which}. It has: {', '.join(names) or 'none'}.")
    return chosen


def _absent(data: DataFiles, problem: str) -> Unavailable:
    if not data.single:
        return Unavailable(f"{data.root} {problem}")
    ((file,),) = data.files.values()
    return Unavailable(f"data_dir names the one file {file}, which runs as shopping_mmlu_{task_name(file)}.")
