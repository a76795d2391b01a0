"""The tasks and groups that task files define. Nothing here imports lm-eval."""

from lm_eval_ext.catalog.lookup import (
    TASKS,
    GroupDefinition,
    benchmarks,
    definition,
    definition_of,
    extension_folders,
    find,
    group,
    groups_in,
    leaves,
    leaves_among,
    load_task,
    no_such_task,
    pack_files,
    suggestion,
    task_files,
    tasks_of,
)
from lm_eval_ext.catalog.task_definition import TaskDefinition

__all__ = [
    "TASKS",
    "GroupDefinition",
    "TaskDefinition",
    "benchmarks",
    "definition",
    "definition_of",
    "extension_folders",
    "find",
    "group",
    "groups_in",
    "leaves",
    "leaves_among",
    "load_task",
    "no_such_task",
    "pack_files",
    "suggestion",
    "task_files",
    "tasks_of",
]
