import os
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from lm_eval.tasks import TaskManager
from lm_eval.tasks._index import TaskIndex

from lm_eval_ext import catalog
from lm_eval_ext.plugin import registries, task_index

BIN = Path(sys.executable).parent


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


def test_other_programs_import_only_the_hook():
    code = "import sys; print(*sorted(name for name in sys.modules if name.startswith('lm_eval')))"
    assert python(code) == "lm_eval_ext lm_eval_ext.plugin lm_eval_ext.plugin.hook"
    assert python(code, LM_EVAL_EXT_AUTOLOAD="0") == ""


def test_benchmarks_import_nothing_heavy():
    code = """
import sys
from lm_eval_ext import catalog, cli
from lm_eval_ext.runner import saved
catalog.benchmarks()
print({"torch", "datasets", "lm_eval", "transformers"} & set(sys.modules))"""
    assert python(code) == "set()"


def test_without_the_hook_a_task_refuses_until_register_is_called():
    code = f"""
import lm_eval, lm_eval_ext
from lm_eval.tasks import TaskManager
def run():
    manager = TaskManager(include_path={str(catalog.TASKS)!r}, include_defaults=False)
    return lm_eval.simple_evaluate(model="dummy", tasks=["shopping_mmlu_skill2"], task_manager=manager)
try:
    run()
except ValueError as error:
    print("register()" in str(error))
lm_eval_ext.register()
print(run()["results"]["shopping_mmlu_skill2"]["sample_len"])"""
    assert python(code, LM_EVAL_EXT_AUTOLOAD="0", LM_EVAL_EXT_DATA="sample").split() == ["True", "4"]


def test_every_task_file_is_indexed_under_its_own_name():
    index = TaskManager().task_index
    for name, path in catalog.pack_files().items():
        assert index[name].yaml_path == path
        assert catalog.group(name) or index[name].cfg["dataset_name"] == name
        assert set(catalog.leaves(name)) <= catalog.pack_files().keys()


def test_the_entry_points_name_what_the_hook_registers():
    def declared(group):
        return {
            point.name: point.value for point in entry_points(group=group) if point.module.startswith("lm_eval_ext")
        }

    assert declared("lm_eval.models") == {"gaudi_hf": registries.MODEL}
    assert declared("lm_eval.aggregations") == registries.AGGREGATIONS
    metrics = {name: f"lm_eval_ext.metrics.{function}" for name, (function, _) in registries.METRICS.items()}
    assert declared("lm_eval.metrics") == metrics
    assert all(callable(point.load()) for point in entry_points(group="lm_eval.metrics"))


def test_the_cached_index_equals_lm_evals_own():
    stock = TaskIndex.build.__wrapped__([task_index.BUILT_IN, catalog.TASKS])
    TaskManager()
    assert list(TaskManager().task_index.items()) == list(stock.items())


def test_the_index_is_rebuilt_when_any_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(tmp_path / "cache"))
    root, builds = tmp_path / "tasks", []
    root.mkdir()
    (root / "a.yaml").write_text("include: _base\ntask: a")

    def build(paths):
        builds.append(paths)
        return TaskIndex.build.__wrapped__(paths)

    for shots in (1, 2):
        (root / "_base").write_text(f"num_fewshot: {shots}" + " " * shots)
        for _ in range(2):
            assert task_index.cached(build, root)["a"].cfg["num_fewshot"] == shots
    assert len(builds) == 2
    next((tmp_path / "cache").glob("*/*")).write_bytes(b"damaged")
    assert "a" in task_index.cached(build, root)


def test_the_command_lists_our_tasks():
    listed = subprocess.run([BIN / "lm-eval", "ls", "groups"], capture_output=True, text=True, check=True).stdout
    assert "|shopping_mmlu " in listed


@pytest.mark.parametrize(("folder", "status", "text"), [("sample", 0, "(sample)"), ("nowhere", 2, "Error: nowhere")])
def test_the_command_takes_a_config_file_and_fails_without_a_traceback(tmp_path, folder, status, text):
    config = tmp_path / "run.yaml"
    config.write_text(f"model: dummy\ntasks: [shopping_mmlu_skill2]\nmetadata: {{data_dir: {folder}}}")
    done = subprocess.run([BIN / "lm_eval", "run", "--config", config], capture_output=True, text=True)
    assert done.returncode == status
    assert text in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_a_users_metric_may_take_one_of_our_names():
    script = """
import lm_eval.api.metrics
from lm_eval.api import registry
own = registry.register_metric(metric="ndcg", higher_is_better=False, aggregation="median")(lambda items: 0)
assert registry.get_metric("ndcg") is own and not registry.is_higher_better("ndcg")
assert registry.get_metric("hit_rate").__name__ == "hit_rate_metric"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
