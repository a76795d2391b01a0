"""Loads the task that a saved run was made on, with the same options and the same data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lm_eval_ext import catalog
from lm_eval_ext.api import BenchmarkTask
from lm_eval_ext.catalog import TaskDefinition
from lm_eval_ext.catalog.task_definition import field_names
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import Signature, TaskRecord

# Under this key, `Scores.details` may map options to the folders that they named. A folder is no part of the
# signature, since runs on the same data compare wherever it lies.
FOLDERS = "folders"


def reload_task(record: TaskRecord) -> BenchmarkTask[Any]:
    """Returns the installed task that the record names. Its settings in the run are `record.signature.options`."""
    definition = with_saved_options(catalog.definition(record.signature.task), record.signature, record.data_dir)
    task = with_saved_folders(definition, record.details).load()
    require_same_data(task, record.signature)
    return task


def with_saved_options(definition: TaskDefinition, signature: Signature, data_dir: str | None) -> TaskDefinition:
    """Returns the definition with the options and the data folder of a saved run."""
    names = field_names(definition.benchmark.options)
    options = {key: value for key, value in signature.options.items() if key in names}
    # On another machine the folder is elsewhere, and LM_EVAL_EXT_DATA says where.
    usable = data_dir == "sample" or (data_dir and Path(data_dir).exists())
    return definition.with_options(options | ({"data_dir": data_dir} if usable else {}))


def with_saved_folders(definition: TaskDefinition, details: Mapping[str, Any]) -> TaskDefinition:
    """Returns the definition with those folders of a saved run, such as `image_dir`, that exist on this machine."""
    return definition.with_options(
        {name: path for name, path in details.get(FOLDERS, {}).items() if Path(path).is_dir()}
    )


def require_same_data(task: BenchmarkTask[Any], signature: Signature) -> None:
    if task.provenance.data != signature.data:
        raise InputError(
            f"{signature.task} was run on other data ({signature.data}) than is here ({task.provenance.data}). "
            "Name that data with --data-dir or LM_EVAL_EXT_DATA."
        )
