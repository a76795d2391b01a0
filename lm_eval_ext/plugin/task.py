"""The one lm-eval task class behind all of the pack's task files."""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval.api.task import Task
from lm_eval.config.task import TaskConfig

from lm_eval_ext import catalog
from lm_eval_ext.api import BenchmarkTask
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.source import Source

THINKING_TOKENS = 8192
# These may also stand at the top of `--metadata`.
SHARED_OPTIONS = ("data_dir", "thinking_tokens")
# What a user's task file or group may set. The rest of lm-eval's keys would change the benchmark, or do nothing.
SETTABLE = ("task", "task_alias", "num_fewshot", "generation_kwargs", "dataset_kwargs", "metadata")
_STRUCTURAL = ("class", "dataset_name", "output_type", "group_alias", "aggregate_metric_list")


class PackTask(Task):
    """Holds a task's settings. The wrapper around `evaluate` runs it, since a dialogue needs the model itself."""

    OUTPUT_TYPE = "generate_until"
    exam: BenchmarkTask[Any]
    source: Source

    def __init__(self, config: Mapping[str, Any]) -> None:
        if refused := [key for key in config if key not in SETTABLE + _STRUCTURAL]:
            raise InputError(f"{config['task']} cannot take '{refused[0]}'. It takes: {', '.join(SETTABLE)}.")
        self.pack_name: str = config["dataset_name"]
        self.benchmark = catalog.benchmark_of(self.pack_name)
        # lm-eval mixes the model's arguments, keys included, into this. Only known names are taken from it.
        metadata = config.get("metadata") or {}
        nested = metadata.get(self.benchmark, {})
        if not isinstance(nested, Mapping):
            raise InputError(f"""Give {self.benchmark}'s options as an object: {{"{self.benchmark}": {{...}}}}""")
        self.shares_data_dir = "data_dir" in metadata and "data_dir" not in nested
        loose = {key: metadata[key] for key in SHARED_OPTIONS if key in metadata}
        self.options = {**(config.get("dataset_kwargs") or {}), **loose, **nested}
        self.thinking_tokens = self.options.pop("thinking_tokens", THINKING_TOKENS)
        if type(self.thinking_tokens) is not int or self.thinking_tokens < 1:
            raise InputError(f"thinking_tokens must be a whole number above 0, not {self.thinking_tokens!r}.")
        self._config = TaskConfig(
            task=config["task"],
            task_alias=config.get("task_alias"),
            num_fewshot=config.get("num_fewshot"),
            generation_kwargs={"until": []},
        )
        self._config.generation_kwargs = dict(config.get("generation_kwargs") or {})
        self.optional = False
        self.unavailable: Unavailable | None = None
        self.predict_only = False
        self.seed = 1234

    @property
    def definition(self) -> tuple[Any, ...]:
        config = self.config
        return self.pack_name, self.options, self.thinking_tokens, config.num_fewshot, config.generation_kwargs

    def open(self) -> BenchmarkTask[Any]:
        if self.unavailable:
            raise self.unavailable
        if not hasattr(self, "exam"):
            exam, self.source = catalog.load_task(self.pack_name, self.options)
            exam.check()
            self.exam = exam
        return self.exam

    def override_metric(self, metric_name: str) -> None:
        self.predict_only = True

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self.seed = self.seed if seed is None else seed

    def has_test_docs(self) -> bool:
        return True

    def has_training_docs(self) -> bool:
        return False

    has_validation_docs = has_training_docs

    def test_docs(self) -> Sequence[Any]:
        return self.open().items

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise InputError(
            f"{self.task_name} runs only through lm-eval's `evaluate` with the pack registered. Unset "
            "LM_EVAL_EXT_AUTOLOAD, or call lm_eval_ext.register() before importing from lm_eval."
        )

    build_all_requests = construct_requests = process_results = _refuse
    doc_to_text = doc_to_target = aggregation = higher_is_better = _refuse
