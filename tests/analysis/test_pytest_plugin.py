import subprocess
import sys

import pytest

from support.made_runs import command, flipped, write_run


@pytest.fixture
def project(tmp_path):
    """Returns a function that runs pytest in another project, which has a baseline and a later run."""
    pairs = {"fell": flipped(200, worse=20), "held": flipped(2000, 1, 1), "tiny": flipped(3), "gone": flipped(9)}
    pairs["open"] = flipped(4, worse=4)
    write_run(tmp_path / "old", {name: pair[0] for name, pair in pairs.items()})
    write_run(tmp_path / "new", {name: pair[1] for name, pair in pairs.items() if name != "gone"})
    command("baseline", tmp_path / "old", "--output", tmp_path / "baselines" / "main.json")
    (tmp_path / "test_own.py").write_text(
        "import sys\n"
        "def test_nothing_is_loaded():\n"
        "    assert 'lm_eval_ext.analysis.pytest_plugin' in sys.modules\n"
        "    assert not {'numpy', 'msgspec', 'yaml', 'lm_eval', 'lm_eval_ext.analysis.gate'} & set(sys.modules)\n"
    )

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-v", *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    return run


def test_a_baseline_becomes_a_test_per_task(project, tmp_path):
    (tmp_path / "gate.yaml").write_text("tasks: {gone: {skip: true}}")
    output = project("baselines", "--lm-eval-run", "new", "--lm-eval-config", "gate.yaml").stdout
    for line in ("main.json::fell FAILED", "::held PASSED", "::gone SKIPPED", "TooSmall: tiny", "Worse on: q0000"):
        assert line in output
    for line in ("::open FAILED", "would settle it", "::whole run FAILED"):
        assert line in output


def test_a_missing_task_fails(project):
    result = project("baselines/main.json", "--lm-eval-run", "new", "-k", "gone")
    assert (result.returncode, "The run lacks it" in result.stdout) == (1, True)


def test_a_run_that_cannot_be_read_is_an_error_without_a_traceback(project):
    result = project("baselines/main.json", "--lm-eval-run", "nowhere")
    assert (result.returncode, "Cannot read nowhere" in result.stdout, "InputError" in result.stdout) == (
        2,
        True,
        False,
    )


def test_a_run_without_a_baseline_is_no_pass(project):
    result = project("test_own.py", "--lm-eval-run", "new")
    assert (result.returncode, "found no baseline" in result.stderr) == (4, True)


def test_other_projects_pay_nothing(project):
    result = project()
    assert (result.returncode, "1 passed" in result.stdout) == (0, True), result.stdout
