"""Under an lm-eval that the patches do not fit, explains why the pack's tasks and model are not there."""

import fnmatch
from collections.abc import Callable
from typing import Any

from lm_eval_ext.errors import InputError, exit_on_bad_input
from lm_eval_ext.plugin import patches


def require_compatible(name: str) -> None:
    """Raises `InputError` about the named task or model, unless the installed lm-eval is supported."""
    if reason := patches.incompatibility():
        oldest, newest = (".".join(map(str, version)) for version in (patches.OLDEST, patches.FIRST_UNSUPPORTED))
        raise InputError(
            f"{name} comes from lm-eval-ext, which is switched off because {reason}. "
            f"To use it, run: pip install 'lm-eval>={oldest},<{newest}'"
        )


def match_tasks(original: Callable[..., Any], manager: Any, task_list: Any, *args: Any, **kwargs: Any) -> Any:
    _refuse_our_tasks(manager, task_list)
    return original(manager, task_list, *args, **kwargs)


def load(original: Callable[..., Any], manager: Any, *args: Any, **kwargs: Any) -> Any:
    _refuse_our_tasks(manager, args[0] if args else kwargs.get("task_list"))
    return original(manager, *args, **kwargs)


def get_model(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if "gaudi_hf" in (*args, *kwargs.values()):
        require_compatible("gaudi_hf")
    return original(*args, **kwargs)


def execute(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with exit_on_bad_input():
        return original(*args, **kwargs)


def _refuse_our_tasks(manager: Any, specs: Any) -> None:
    for name in specs if isinstance(specs, list | tuple) else [specs]:
        if isinstance(name, str) and not fnmatch.filter(getattr(manager, "all_tasks", ()), name):
            from lm_eval_ext import catalog

            if catalog.find(name) or fnmatch.filter(catalog.task_files(), name):
                require_compatible(name)
