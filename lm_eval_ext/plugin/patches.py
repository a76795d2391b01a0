"""What the pack changes in each of lm-eval's modules."""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

MODEL = "lm_eval_ext.models.gaudi_hf:GaudiHF"
# Name: (function below `lm_eval_ext.metrics`, aggregation).
METRICS = {
    "ndcg": ("ranking:ndcg_metric", "mean"),
    "hit_rate": ("ranking:hit_rate_metric", "mean"),
    "entity_f1": ("entities:entity_f1_metric", "pooled_f1"),
    "embedding_similarity": ("embedding:similarity_metric", "mean"),
    "function_call_match": ("function_call:function_call_match", "mean"),
    "plan_f1": ("plan_f1:plan_f1", "mean"),
}
AGGREGATIONS = {"pooled_f1": "lm_eval_ext.metrics.entities:pooled_f1"}
# Whether lm-eval's command is running, and not a program that calls it.
in_command = False


def add_model(models: ModuleType) -> None:
    from lm_eval.api.registry import model_registry

    if "gaudi_hf" not in model_registry:
        model_registry.register("gaudi_hf", target=MODEL)


def add_metrics(metrics: ModuleType) -> None:
    from lm_eval.api import registry

    _offer(registry.aggregation_registry, AGGREGATIONS)
    _offer(registry.metric_registry, {name: f"lm_eval_ext.metrics.{where}" for name, (where, _) in METRICS.items()})
    aggregations = {name: registry.aggregation_registry.get(aggregation) for name, (_, aggregation) in METRICS.items()}
    _offer(registry.metric_agg_registry, aggregations)
    _offer(registry.higher_is_better_registry, dict.fromkeys(METRICS, True))


def _offer(registry: Any, targets: dict[str, Any]) -> None:
    """Register names that give way to anyone's own. lm-eval would refuse a user's `ndcg` as a duplicate."""
    offered, register = {name for name in targets if name not in registry}, registry.register
    for name in offered:
        register(name, target=targets[name])

    def register_over_ours(*names: str, **options: Any) -> Any:
        for name in offered.intersection(names):
            offered.remove(name)
            del registry._objs[name]
        return register(*names, **options)

    registry.register = register_over_ours


def add_tasks(manager: ModuleType) -> None:
    manager.TaskIndex.build = staticmethod(_around(manager.TaskIndex.build, "task_index", "build"))
    tasks = manager.TaskManager
    tasks.match_tasks = _around(tasks.match_tasks, "selection", "match_tasks")
    tasks.load = _around(tasks.load, "selection", "load")
    tasks._check_duplicates = staticmethod(_around(tasks._check_duplicates, "selection", "check_duplicates"))


def wrap_evaluator(evaluator: ModuleType) -> None:
    for name in ("evaluate", "simple_evaluate"):
        setattr(evaluator, name, _around(getattr(evaluator, name), "evaluation", name))


def wrap_command(command: ModuleType) -> None:
    parse = command.HarnessCLI.parse_args

    @functools.wraps(parse)
    def parse_and_launch(self: Any) -> Any:
        from lm_eval_ext.gc_tuning import tune_gc
        from lm_eval_ext.plugin import command as launch

        launch.drop_local_rank(sys.argv)
        args = parse(self)
        launch.start(args)
        tune_gc()
        return args

    execute = command.HarnessCLI.execute

    @functools.wraps(execute)
    def execute_as_command(*args: Any) -> Any:
        global in_command
        in_command = True
        try:
            return execute(*args)
        finally:
            in_command = False

    command.HarnessCLI.execute = _without_traceback(execute_as_command)
    command.HarnessCLI.parse_args = _without_traceback(parse_and_launch)


def _without_traceback(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def wrapper(*args: Any) -> Any:
        from lm_eval_ext.errors import InputError

        try:
            return step(*args)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            raise SystemExit(2) from None

    return wrapper


def _around(original: Callable[..., Any], module: str, name: str) -> Callable[..., Any]:
    """`original`, called through a function of this package that is imported on first use."""

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return getattr(import_module(f"lm_eval_ext.plugin.{module}"), name)(original, *args, **kwargs)

    return wrapper
