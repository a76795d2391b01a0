"""Patch lm-eval's modules as they are imported. This runs in every Python program, so it imports only `sys`."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Module of lm-eval: the function of `registration` that receives it.
PATCHES = {
    "lm_eval.models": "add_model",
    "lm_eval.api.metrics": "add_metrics",
    "lm_eval.tasks.manager": "add_tasks",
    "lm_eval.evaluator": "wrap_evaluator",
    "lm_eval._cli.harness": "wrap_command",
}


def patch(module: "ModuleType") -> None:
    from lm_eval_ext.plugin import patches as registration

    getattr(registration, PATCHES[module.__name__])(module)


class Finder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in PATCHES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: "ModuleType") -> None:
                execute(module)
                patch(module)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def install() -> None:
    if any(isinstance(finder, Finder) for finder in sys.meta_path):
        return
    imported = [sys.modules[name] for name in PATCHES if name in sys.modules]
    sys.meta_path.insert(0, Finder())
    for module in imported:
        patch(module)
