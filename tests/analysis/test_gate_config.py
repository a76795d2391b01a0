import pytest

from lm_eval_ext.analysis.gate_config import GateRule, read_gate_config
from lm_eval_ext.analysis.measures import Measure
from support.made_runs import command, flipped, write_run

CONFIG = """\
tolerance: 1e-2
tasks:
  "bfcl_*": {tolerance: 0.02, floor: 0.5}
  bfcl_live: {floor: 0.6}
  "*::ner": {floor: 0.1}
  "*/acc_norm": {skip: true}
  gsm8k/exact_match,strict: {tolerance: 0}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("task", "part", "metric", "rule"),
    [
        ("other", None, "score", GateRule(0.01)),
        ("bfcl_live", None, "score", GateRule(0.02, floor=0.6)),
        ("bfcl_live", "choice", "score", GateRule(0.02)),
        ("shop", "ner", "score", GateRule(0.01, floor=0.1)),
        ("arc", None, "acc_norm,none", GateRule(0.01, skip=True)),
        ("arc", None, "acc,none", GateRule(0.01)),
        ("gsm8k", None, "exact_match,strict", GateRule(0)),
        ("gsm8k", None, "exact_match,loose", GateRule(0.01)),
    ],
)
def test_rules_are_found_by_pattern(tmp_path, encoding, task, part, metric, rule):
    (tmp_path / "gate.yaml").write_text(CONFIG, encoding, newline="\r\n")
    assert read_gate_config(tmp_path / "gate.yaml").rule(Measure(task, metric, 0, 0, 1, part)) == rule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tolerence: 0.1", "unknown field `tolerence`"),
        ("tolerance: 2%", "Write numbers as 0.02"),
        ("tolerance: -0.1", "tolerance"),
        ("tolerance: nan", "tolerance"),
        ("tolerance: 2", "For two points, write 0.02"),
        ("false_alarms: 5", "false_alarms"),
        ("tasks: {alpha: {floor: nan}}", "under 'alpha'"),
        ("# nothing", "holds no settings"),
        ("tasks: {alpah: {floor: 0.9}}", "Did you mean 'alpha'?"),
        ("tasks:\n  alpha: {floor: 0.9}\n  alpha: {tolerance: 0}", "line 3"),
        ("tasks:\n  *: {floor: 0.9}", "quote patterns"),
        ("tasks: {'*': {skip: true}}", "nothing would be compared"),
        ("- " * 5000, "nested too deeply"),
        ("#" * 300_000, "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_the_config_is_never_a_pass(tmp_path, text, message):
    run = write_run(tmp_path / "run", {"alpha": flipped(20)[0]})
    (tmp_path / "gate.yaml").write_text(text)
    result = command("compare", run, run, "--config", tmp_path / "gate.yaml")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
