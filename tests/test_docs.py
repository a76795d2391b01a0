import os
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

from lm_eval_ext import catalog
from support.scripted import ScriptedLM

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"`[^`\n]*`", "", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readmes_commands_run(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(blocks("README.md", "bash"))
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("shopping_mmlu_skill1 (sample)") >= 2
    assert "PASS" in done.stdout
    assert "shopping_mmlu_skill1" in (tmp_path / "out/report.html").read_text()


def test_the_example_benchmark_needs_nothing_but_its_own_files(evaluate, tmp_path, monkeypatch):
    module = ModuleType("lm_eval_ext.benchmarks.riddles")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(blocks("docs/adding-a-benchmark.md", "python")[0], vars(module))  # noqa: S102
    (tmp_path / "riddles").mkdir()
    (tmp_path / "_task_yaml").write_text((catalog.TASKS / "_task_yaml").read_text())
    task = tmp_path / "riddles/riddles.yaml"
    task.write_text(blocks("docs/adding-a-benchmark.md", "yaml")[0])
    monkeypatch.setitem(catalog.task_files(), "riddles", task)
    (tmp_path / "riddles.jsonl").write_text('{"id": "a", "question": "What has keys but no locks?", "gold": "piano"}')
    results = evaluate(ScriptedLM(lambda prompt: "A piano."), str(task), metadata={"data_dir": str(tmp_path)})
    assert results["results"]["riddles"]["score,none"] == 1
