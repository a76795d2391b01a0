"""Adds `gaudi_hf` and the general metrics to lm-eval's registries. Each is imported only when it is first used."""

from typing import Any

from lm_eval.api import registry

MODEL = "lm_eval_ext.models.gaudi_hf:GaudiHF"
# For each name: the function below `lm_eval_ext.metrics`, and its aggregation.
METRICS = {
    "ndcg": ("ranking:ndcg_metric", "mean"),
    "hit_rate": ("ranking:hit_rate_metric", "mean"),
    "entity_f1": ("entities:entity_f1_metric", "pooled_f1"),
    "embedding_similarity": ("embedding:similarity_metric", "mean"),
    "function_call_match": ("function_call:function_call_match", "mean"),
    "plan_f1": ("plan_f1:plan_f1", "mean"),
}
AGGREGATIONS = {"pooled_f1": "lm_eval_ext.metrics.entities:pooled_f1"}


def add_model() -> None:
    if "gaudi_hf" not in registry.model_registry:
        registry.model_registry.register("gaudi_hf", target=MODEL)


def add_metrics() -> None:
    _add_replaceable(registry.aggregation_registry, AGGREGATIONS)
    functions = {name: f"lm_eval_ext.metrics.{function}" for name, (function, _) in METRICS.items()}
    _add_replaceable(registry.metric_registry, functions)
    aggregations = {name: registry.aggregation_registry.get(aggregation) for name, (_, aggregation) in METRICS.items()}
    _add_replaceable(registry.metric_agg_registry, aggregations)
    _add_replaceable(registry.higher_is_better_registry, dict.fromkeys(METRICS, True))


def _add_replaceable(table: Any, targets: dict[str, Any]) -> None:
    """Registers names that a later registration replaces. lm-eval would refuse a user's own `ndcg` as a duplicate."""
    added, register = {name for name in targets if name not in table}, table.register
    for name in added:
        register(name, target=targets[name])

    def register_over_ours(*names: str, **options: Any) -> Any:
        for name in added.intersection(names):
            added.remove(name)
            del table._objs[name]
        return register(*names, **options)

    table.register = register_over_ours
