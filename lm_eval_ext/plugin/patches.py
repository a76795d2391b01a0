"""The table of all that the pack changes in lm-eval. docs/architecture.md gives the reason for each entry.

The patches apply all together or not at all. If they do not fit the installed lm-eval, only the guards apply, and
those act only when someone asks for the pack's tasks or model.
"""

import ast
import functools
import inspect
import re
import sys
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any

# The supported releases of lm-eval are those from the first of these up to, but not including, the second.
OLDEST, FIRST_UNSUPPORTED = (0, 4, 13), (0, 5)

# Each key is a function of lm-eval, as `module:name`. Its value is the function of this package that is called in its
# place, with the original as its first argument. That function's module is imported on first use.
PATCHES = {
    "lm_eval.tasks._index:TaskIndex.build": "task_index:build",
    "lm_eval.tasks.manager:TaskManager.match_tasks": "selection:match_tasks",
    "lm_eval.tasks.manager:TaskManager.load": "selection:load",
    "lm_eval.tasks.manager:TaskManager._check_duplicates": "selection:check_duplicates",
    "lm_eval.evaluator:simple_evaluate": "evaluation:simple_evaluate",
    "lm_eval.evaluator:evaluate": "evaluation:evaluate",
    "lm_eval.config.evaluate_config:EvaluatorConfig.from_cli": "command:from_cli",
    "lm_eval._cli.harness:HarnessCLI.parse_args": "command:parse_args",
    "lm_eval._cli.harness:HarnessCLI.execute": "command:execute",
    "lm_eval.loggers.wandb_logger:WandbLogger.log_eval_samples": "wandb_samples:log_eval_samples",
}
# Once one of these modules has loaded, the pack's names are added to its registries.
REGISTRATIONS = {"lm_eval.models": "registries:add_model", "lm_eval.api.metrics": "registries:add_metrics"}
# The pack calls these private names of lm-eval without changing them.
PRIVATE_NAMES = (
    "lm_eval.tasks._index:Entry",
    "lm_eval.tasks._index:Kind",
    "lm_eval.tasks._yaml_loader:load_yaml",
    "lm_eval.tasks.manager:TaskManager._load_spec",
    "lm_eval.evaluator_utils:_collect_groups_bottom_up",
    "lm_eval.evaluator_utils:_propagate_higher_is_better",
    "lm_eval.evaluator_utils:_propagate_num_fewshot",
)
# Each of these is skipped if the installed lm-eval lacks its function.
UNSUPPORTED_VERSION_GUARDS = {
    "lm_eval.tasks:TaskManager.match_tasks": "unsupported_version:match_tasks",
    "lm_eval.tasks:TaskManager.load": "unsupported_version:load",
    "lm_eval.api.registry:get_model": "unsupported_version:get_model",
    "lm_eval._cli.harness:HarnessCLI.execute": "unsupported_version:execute",
}
MODULES = {target.partition(":")[0] for target in (*PATCHES, *REGISTRATIONS, *UNSUPPORTED_VERSION_GUARDS)}


def apply(module: ModuleType) -> None:
    """Makes the changes that belong to one freshly loaded module of lm-eval."""
    fits = incompatibility() is None
    for target, replacement in (PATCHES if fits else UNSUPPORTED_VERSION_GUARDS).items():
        module_name, _, name = target.partition(":")
        if module_name == module.__name__:
            _wrap(module, name, replacement)
    if fits and module.__name__ in REGISTRATIONS:
        _imported(REGISTRATIONS[module.__name__])()


@functools.cache
def incompatibility() -> str | None:
    """Returns why the patches do not fit the installed lm-eval, or None if they do.

    It reads lm-eval's source instead of importing it, so that the answer is known before the first patch applies.
    """
    try:
        version = metadata.version("lm_eval")
    except metadata.PackageNotFoundError:
        return "this lm-eval is not installed as a package, so its version is not known"
    if not OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:3])) < FIRST_UNSUPPORTED:
        return f"lm-eval {version} is installed"
    root = Path(sys.modules["lm_eval"].__path__[0]).parent
    for target in (*PATCHES, *PRIVATE_NAMES):
        module_name, _, name = target.partition(":")
        if name not in _defined_names(root / f"{module_name.replace('.', '/')}.py"):
            return f"this copy of lm-eval {version} has no {module_name}.{name}"
    return None


@functools.cache
def _defined_names(file: Path) -> set[str]:
    """Returns the functions, classes and `Class.method` names that a source file defines."""
    try:
        definitions = ast.parse(file.read_bytes()).body
    except (OSError, SyntaxError):
        return set()
    names = {node.name for node in definitions if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for owner in (node for node in definitions if isinstance(node, ast.ClassDef)):
        names |= {f"{owner.name}.{node.name}" for node in owner.body if isinstance(node, ast.FunctionDef)}
    return names


def _wrap(module: ModuleType, name: str, replacement: str) -> None:
    class_name, _, attribute = name.rpartition(".")
    owner = getattr(module, class_name, None) if class_name else module
    found = inspect.getattr_static(owner, attribute, None)
    if found is None:
        return
    decorated = isinstance(found, staticmethod | classmethod)
    original = found.__func__ if decorated else found

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return _imported(replacement)(original, *args, **kwargs)

    setattr(owner, attribute, type(found)(wrapper) if decorated else wrapper)


def _imported(reference: str) -> Callable[..., Any]:
    module_name, _, name = reference.partition(":")
    return getattr(import_module(f"{__package__}.{module_name}"), name)
