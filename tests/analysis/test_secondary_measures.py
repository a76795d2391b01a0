import pytest

from lm_eval_ext.api import Verdict
from lm_eval_ext.results.record import read_run
from lm_eval_ext.results.usage import Usage
from support.made_runs import command, findings, write_run

SIZE = 100


@pytest.fixture
def runs(tmp_path):
    """Returns a function that writes a run of one task in one group. Its score is always the same."""

    def write(name, unparsed=0, tokens=50, extra=1.0, corpus=0.5, **replies):
        verdicts = [Verdict(f"q{n:04}", 0.0, parsed=n >= unparsed, metrics={"extra": extra}) for n in range(SIZE)]
        usage = {v.id: Usage(output_tokens=tokens + n % 7, requests=1) for n, v in enumerate(verdicts)}
        fields = {
            "replies": {"total": SIZE, **replies},
            "metrics": {"corpus": corpus},
            "usage": sum(usage.values(), Usage()),
            "item_usage": usage,
        }
        return write_run(tmp_path / name, {"a": verdicts}, {"all": {"a": 1.0}}, fields=fields)

    return write


def gated(tmp_path, before, after, config):
    (tmp_path / "gate.yaml").write_text(config)
    return findings(before, after, "--config", tmp_path / "gate.yaml")


def test_a_jump_in_unreadable_replies_fails_by_default(runs):
    old, new = runs("old", unparsed=19), runs("new", unparsed=74)
    status, found = findings(old, new)
    assert (status, set(found), found["a/unparsed"]["status"]) == (1, {"a", "all", "a/unparsed"}, "fail")
    assert (found["a/unparsed"]["difference"], len(found["a/unparsed"]["worse"])) == (pytest.approx(0.55), 55)
    assert findings(new, old)[0] == 0


@pytest.mark.parametrize(("count", "metric"), [("too_long_items", "too_long"), ("refused_items", "refused")])
def test_lost_items_fail_by_default(runs, count, metric):
    status, found = findings(runs("old"), runs("new", **{count: 20}))
    assert (status, found[f"a/{metric}"]["run"]) == (1, 0.2)


@pytest.mark.parametrize(
    ("change", "rule", "allowance"),
    [
        ({"tokens": 60}, "a/output_tokens", 10),
        ({"tokens": 60}, "all/*_tokens", 10),
        ({"cut_off": 30}, "*/cut_off", 0.3),
        ({"extra": 0.7}, "all/extra", 0.3),
        ({"corpus": 0.2}, "a/corpus", 0.3),
    ],
)
def test_any_other_metric_is_gated_where_the_config_names_it(runs, tmp_path, change, rule, allowance):
    run, new = runs("old"), runs("new", **change)
    command("baseline", run, "--output", tmp_path / "baseline.json")
    for old in (run, tmp_path / "baseline.json"):
        assert findings(old, new)[0] == 0
        assert gated(tmp_path, old, new, f"tasks: {{'{rule}': {{tolerance: 0.01}}}}")[0] == 1
        assert gated(tmp_path, old, new, f"tasks: {{'{rule}': {{tolerance: {allowance}}}}}")[0] == 0


def test_a_tasks_limits_are_for_its_score_alone(runs, tmp_path):
    old, new = runs("old", unparsed=50), runs("new", unparsed=50)
    assert gated(tmp_path, old, new, "tasks: {a: {ceiling: 0.1}}")[0] == 0
    assert gated(tmp_path, old, new, "tasks: {a/unparsed: {ceiling: 0.1}}")[0] == 1


def test_unreadable_replies_can_be_left_out(runs, tmp_path):
    assert gated(tmp_path, runs("old"), runs("new", unparsed=50), "tasks: {'*/unparsed': {skip: true}}")[0] == 0


@pytest.mark.parametrize("change", [{"extra": float("nan")}, {"corpus": float("inf")}])
def test_a_metric_that_is_not_finite_matters_only_if_it_is_gated(runs, tmp_path, change):
    old, new = runs("old"), runs("new", **change)
    assert findings(old, new)[0] == 0
    status, found = gated(tmp_path, old, new, "tasks: {a/*: {}}")
    assert (status, "no finite value" in found[f"a/{next(iter(change))}"]["reason"]) == (2, True)


def test_a_degenerate_run_is_named_as_such(runs, tmp_path):
    new = runs("new", cut_off=90)
    line = "The run looks degenerate on a. 90 of 100 replies were cut off. Raise max_gen_toks"
    assert line in command("compare", runs("old"), new).stdout
    command("baseline", new, "--output", tmp_path / "baseline.json")
    assert line.replace("run", "baseline") in command("compare", tmp_path / "baseline.json", runs("old")).stdout


def test_a_baseline_of_format_1_gates_scores_and_says_what_it_lacks(shared, tmp_path):
    released = shared / "released/7a6a8a9"
    result = command("compare", released / "text-baseline.json", released / "text")
    assert (result.exit_code, "unreadable replies are not gated" in result.stdout) == (0, True)
    (tmp_path / "gate.yaml").write_text("tasks: {'*/unparsed': {ceiling: 0.1}}")
    result = command("compare", released / "text-baseline.json", released / "text", "--config", tmp_path / "gate.yaml")
    assert (result.exit_code, "Write it again" in result.stderr) == (2, True)


@pytest.mark.parametrize("name", ["text", "images"])
def test_every_figure_of_the_results_table_can_be_gated(shared, tmp_path, name):
    run = shared / "released/7a6a8a9" / name
    command("baseline", run, "--output", tmp_path / "baseline.json")
    status, found = gated(tmp_path, tmp_path / "baseline.json", run, "tasks: {'*/*': {}}")
    results = read_run(run).results
    for task in results["configs"]:
        for metric, direction in results["higher_is_better"][task].items():
            finding = found[task if metric == "score" else f"{task}/{metric}"]
            assert finding["baseline"] == pytest.approx(results["results"][task][f"{metric},none"])
            assert (status, finding["higher_is_better"]) == (0, direction)


def test_a_metric_that_only_some_replies_have_is_gated_although_they_differ(tmp_path):
    def run(name, tried, valid, size=SIZE):
        metrics = [{"valid": float(n < valid)} if n < tried else {} for n in range(size)]
        return write_run(tmp_path / name, {"a": [Verdict(str(n), 0.0, metrics=each) for n, each in enumerate(metrics)]})

    old, config = run("old", 80, 76), "tasks: {a/valid: {}}"
    assert gated(tmp_path, old, run("same", 70, 66), config)[0] == 0
    status, found = gated(tmp_path, old, run("worse", 70, 30), config)
    assert (status, found["a/valid"]["method"]) == (1, "standard errors")
    assert gated(tmp_path, old, run("short", 70, 66, size=90), config)[1]["a/valid"]["status"] == "error"
