import pytest

from lm_eval_ext import catalog
from lm_eval_ext.catalog.yaml_files import read_config
from lm_eval_ext.errors import InputError
from support.scripted import ScriptedLM

TASKS = [name for name in catalog.pack_files() if not catalog.group(name)]


def test_every_task_file_says_what_its_task_is():
    for name in TASKS:
        definition = catalog.definition(name)
        assert definition.benchmark.name == catalog.pack_files()[name].parent.name
        assert (definition.base, next(iter(definition.metrics))) == (name, "score")
        assert definition.metadata.description and definition.metadata.fields and definition.generation_kwargs
        assert all(metric.description for metric in definition.metrics.values())
        assert not definition.customisations.digests()
    assert all(catalog.group(name).description for name in catalog.pack_files().keys() - TASKS)


def test_every_reported_metric_is_declared(evaluate, sample):
    groups = [
        "shopping_mmlu",
        "bfcl_single_turn",
        "bfcl_multi_turn",
        "bfcl_memory_kv",
        "bfcl_format_sensitivity",
        "mnms",
    ]
    metadata = {"custom": {"metric": "rouge_l"}}
    results = evaluate(ScriptedLM(lambda _: "1"), [*groups, "custom_judge"], limit=1, metadata=metadata)
    for name in results["configs"]:
        assert results["higher_is_better"][name].keys() - {"unparsed"} <= catalog.definition(name).metrics.keys()


def test_a_file_that_includes_itself_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("include: a.yaml\ntask: a")
    with pytest.raises(InputError, match="includes itself"):
        read_config(tmp_path / "a.yaml")
