"""The one lm-eval task class behind every task file that names a `benchmark`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lm_eval.api.task import Task
from lm_eval.config.task import TaskConfig

from lm_eval_ext import catalog
from lm_eval_ext.api import BenchmarkTask
from lm_eval_ext.catalog.task_definition import SHARED_OPTIONS
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.plugin.unsupported_version import require_compatible
from lm_eval_ext.runner.customisation import Customiser
from lm_eval_ext.runner.selected_task import SelectedTask, choose_items


class PackTask(Task):
    """Collects what lm-eval sets on a task. The pack's runner runs it, because a dialogue needs the model itself."""

    OUTPUT_TYPE = "generate_until"

    def __init__(self, config: Mapping[str, Any]) -> None:
        require_compatible(config["task"])
        metadata = config.get("metadata") or {}
        file = Path(metadata.get("config_source", ""))
        self.definition = catalog.definition_of(config, file if file.is_file() else None)
        # The task's data, or the reason that it cannot run. None until it is first needed.
        self._loaded: tuple[BenchmarkTask[Any], Customiser] | Unavailable | None = None
        self._checked_for: tuple[Any, Any] | None = None
        self.shares_data_dir = False
        self.add_options(metadata)
        self._config = TaskConfig(
            task=config["task"],
            task_alias=self.definition.alias,
            num_fewshot=self.definition.num_fewshot,
            generation_kwargs={"until": []},
        )
        # lm-eval adds `--gen_kwargs` to these.
        self._config.generation_kwargs = dict(self.definition.generation_overrides)
        # A task that was selected only as a group's member may be left out if it cannot run.
        self.optional = False
        self.predict_only = False
        self.seed = 1234

    def add_options(self, metadata: Mapping[str, Any]) -> None:
        """Takes the options out of lm-eval's metadata, which also holds the model's arguments and their keys."""
        name = self.definition.benchmark.name
        nested = metadata.get(name, {})
        if not isinstance(nested, Mapping):
            raise InputError(f"""Give {name}'s options as an object: {{"{name}": {{...}}}}""")
        if "data_dir" in metadata or "data_dir" in nested:
            self.shares_data_dir = "data_dir" not in nested
        shared = {key: metadata[key] for key in SHARED_OPTIONS if key in metadata}
        changed = self.definition.with_options({**shared, **nested})
        if changed.options != self.definition.options:
            self.definition, self._loaded = changed, None

    @property
    def unavailable(self) -> Unavailable | None:
        return self._loaded if isinstance(self._loaded, Unavailable) else None

    def select(self, limit: float | None = None, samples: Mapping[str, list[int]] | None = None) -> SelectedTask:
        """Returns the task as the runner takes it, with all that the chosen items need loaded and checked."""
        if self._loaded is None:
            self._loaded, self._checked_for = self._load(), None
        if not isinstance(self._loaded, Unavailable) and self._checked_for != (limit, samples):
            try:
                self._loaded[0].check(choose_items(self.task_name, self._loaded[0].items, limit, samples))
                self._checked_for = limit, samples
            except Unavailable as reason:
                self._loaded = reason
        if isinstance(self._loaded, Unavailable):
            raise self._loaded
        return SelectedTask(
            self.definition,
            *self._loaded,
            generation_overrides=self.config.generation_kwargs,
            fewshot=self.config.num_fewshot or 0,
            seed=self.seed,
            predict_only=self.predict_only,
            optional=self.optional,
        )

    def _load(self) -> tuple[BenchmarkTask[Any], Customiser] | Unavailable:
        definition = self.definition
        customiser = Customiser(definition.customisations)
        try:
            task = definition.load()
        except Unavailable as reason:
            known = catalog.task_files()
            unlisted = definition.in_pack and definition.base not in known
            return Unavailable(f"{reason} {catalog.suggestion(definition.base, known)}") if unlisted else reason
        return task, customiser

    def override_metric(self, metric_name: str) -> None:
        """lm-eval calls this for `--predict_only`."""
        self.predict_only = True

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self.seed = self.seed if seed is None else seed

    def has_test_docs(self) -> bool:
        return True

    def has_training_docs(self) -> bool:
        return False

    has_validation_docs = has_training_docs

    def test_docs(self) -> Sequence[Any]:
        return self.select().task.items

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise InputError(
            f"{self.task_name} runs only through lm-eval's `evaluate` with the pack registered. Unset "
            "LM_EVAL_EXT_AUTOLOAD, or call lm_eval_ext.register() before importing from lm_eval."
        )

    build_all_requests = construct_requests = process_results = _refuse
    doc_to_text = doc_to_target = aggregation = higher_is_better = _refuse
