"""An import hook that patches lm-eval's modules as they load.

Every Python program of the environment runs this file at start-up, so it imports only `sys`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class PatchingFinder:
    """Lets the other finders find a module of lm-eval, and patches that module once it has run."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if not name.startswith("lm_eval."):
            return None
        from lm_eval_ext.plugin import patches

        if name not in patches.MODULES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: "ModuleType") -> None:
                execute(module)
                if module.__name__ == name:  # A loader may serve several modules.
                    patches.apply(module)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def install() -> None:
    """Installs the hook once, and patches those modules of lm-eval that are already imported."""
    if any(isinstance(finder, PatchingFinder) for finder in sys.meta_path):
        return
    imported = [module for name, module in sys.modules.items() if name.startswith("lm_eval.")]
    sys.meta_path.insert(0, PatchingFinder())
    for module in imported:
        from lm_eval_ext.plugin import patches

        patches.apply(module)
