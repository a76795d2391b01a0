"""Tests the gate and the report on ordinary tasks, with files that lm-eval itself writes."""

import json
import shutil
import zlib

import numpy as np
import pytest
from lm_eval import evaluator
from lm_eval.api.group import Group
from lm_eval.api.metrics import bleu, chrf, f1_score, matthews_corrcoef, ter
from lm_eval.api.model import LM
from lm_eval.api.task import ConfigurableTask
from lm_eval.config.group import AggMetricConfig
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

from support.made_runs import command, findings

SIZE = 60
KEY = "sk-not-for-files"
WORDS = ["the", "small", "red", "fox", "ran", "over", "a", "green", "hill", "and", "slept", "by", "river", "until"]


def uniform_from(*key):
    """Returns a number from 0 to 1 that looks random and depends only on the key."""
    return zlib.crc32(repr(key).encode()) / 2**32


def sentence(number):
    return " ".join(WORDS[int(uniform_from(number, place) * len(WORDS))] for place in range(6 + number % 7))


def corpus_rate(pairs):
    return sum(a for a, _ in pairs) ** 2 / sum(b for _, b in pairs) ** 2


class LossyLM(LM):
    """A model that knows each item's answer, but gets the share `loss` of the items wrong."""

    def __init__(self, loss):
        super().__init__()
        self.loss = loss

    def knows(self, request):
        return uniform_from(request.doc["n"]) >= self.loss

    def loglikelihood(self, requests):
        right = [(r.args[1].strip() == r.doc["options"][r.doc["label"]]) == self.knows(r) for r in requests]
        return [(-1.0 if good else -3.0, good) for good in right]

    def loglikelihood_rolling(self, requests):
        return [-len(request.args[0]) * (0.5 if self.knows(request) else 0.9) for request in requests]

    def generate_until(self, requests):
        return [sentence(r.doc["n"]) if self.knows(r) else sentence(r.doc["n"])[:12] + " no no" for r in requests]


def tasks():
    import datasets

    docs = [{"n": n, "text": sentence(n), "label": n % 2, "options": ["no", "yes"]} for n in range(SIZE)]
    data = datasets.DatasetDict(test=datasets.Dataset.from_list(docs))

    def task(name, kind, metrics, **more):
        listed = [{"metric": metric} if isinstance(metric, str) else metric for metric in metrics]
        shared = {"custom_dataset": lambda **_: data, "test_split": "test", "doc_to_text": "Item {{n}}:"}
        return {"task": name, "output_type": kind, "doc_to_target": "text", "metric_list": listed, **shared, **more}

    choice = {"doc_to_choice": "options", "doc_to_target": "label"}
    start = [{"function": "regex", "regex_pattern": "(.*)"}, {"function": "take_first"}]
    filters = [{"name": "whole", "filter": start}, {"name": "upper", "filter": [{"function": "uppercase"}, start[1]]}]
    group = Group("both", aggregate_metric_list=[AggMetricConfig(metric="acc")])
    group.add(ConfigurableTask(config=task("choice", "multiple_choice", ["acc", "f1", "mcc", "brier_score"], **choice)))
    group.add(ConfigurableTask(config=task("twin", "multiple_choice", ["acc"], **choice)))
    odd = {"metric": "rate", "aggregation": corpus_rate, "higher_is_better": True}
    return [
        group,
        task("filtered", "generate_until", ["exact_match"], filter_list=filters, generation_kwargs={"api_key": KEY}),
        task("translate", "generate_until", ["bleu", "chrf", "ter"]),
        task("rolling", "loglikelihood_rolling", ["word_perplexity", "bits_per_byte"]),
        task("last", "loglikelihood", ["perplexity"], doc_to_target="{{options[label]}}"),
        task(
            "odd", "generate_until", [odd], process_results=lambda doc, out: {"rate": (len(out[0]), len(doc["text"]))}
        ),
    ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folders = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluator, "add_env_info", lambda results: None)
        for loss in (0.1, 0.6):
            folder = tmp_path_factory.mktemp("run")
            tracker = EvaluationTracker(output_path=str(folder))
            results = evaluator.simple_evaluate(
                LossyLM(loss),
                f"model=loss{loss},api_key={KEY}",
                tasks(),
                task_manager=TaskManager(include_defaults=False),
                evaluation_tracker=tracker,
                metadata={"api_key": KEY},
                bootstrap_iters=0,
            )
            samples = results.pop("samples")
            for name, row in results["results"].items():
                if "acc,none" in row:  # What lm-eval gives with bootstrap_iters, which would fork for other metrics.
                    size = SIZE * (2 if name == "both" else 1)
                    row["acc_stderr,none"] = (row["acc,none"] * (1 - row["acc,none"]) / (size - 1)) ** 0.5
            tracker.save_results_aggregated(results, samples)
            # The pack keeps keys out of results, but lm-eval alone saves them.
            [path] = folder.rglob("results*")
            saved = json.loads(path.read_text())
            saved["config"]["model_args"] = f"model=loss{loss},api_key={KEY}"
            saved["configs"]["filtered"]["generation_kwargs"]["api_key"] = KEY
            path.write_text(json.dumps(saved))
            for name, lines in samples.items():
                tracker.save_results_samples(name, lines)
            folders.append(next(folder.iterdir()))
    return folders


@pytest.fixture(scope="module")
def found(runs):
    return findings(*runs)[1]


@pytest.fixture
def copies(runs, tmp_path):
    return [shutil.copytree(run, tmp_path / run.name) for run in runs]


def log(run, task):
    return next(run.glob(f"samples_{task}_*"))


def edit(path, change):
    results = json.loads(path.read_text())
    change(results)
    path.write_text(json.dumps(results))


def test_a_run_equals_itself(runs):
    status, found = findings(runs[0], runs[0])
    assert (status, {finding["difference"] for finding in found.values()}) == (0, {0})


def test_every_stock_metric_is_paired_and_fails_in_its_own_direction(runs, found):
    stock = {name: finding for name, finding in found.items() if not name.startswith("odd")}
    assert len(stock) == 14
    assert {finding["method"] for finding in stock.values()} == {"paired"}
    assert [name for name, finding in stock.items() if finding["status"] != "fail"] == ["filtered/exact_match,upper"]
    assert {found[name]["difference"] > 0 for name in ("translate/ter,none", "rolling/word_perplexity,none")} == {True}
    assert "fail" not in {finding["status"] for finding in findings(*runs[::-1])[1].values()}


def test_flips_are_doc_ids(found):
    lost = [str(n) for n in range(SIZE) if 0.1 <= uniform_from(n) < 0.6]
    for name in ("choice/acc,none", "filtered/exact_match,whole", "rolling/bits_per_byte,none"):
        assert (sorted(found[name]["worse"], key=int), found[name]["better"]) == (lost, [])


@pytest.mark.parametrize(
    ("task", "metric", "aggregate"),
    [
        ("translate", "bleu", bleu),
        ("translate", "chrf", chrf),
        ("translate", "ter", ter),
        ("choice", "f1", f1_score),
        ("choice", "mcc", matthews_corrcoef),
    ],
)
def test_corpus_intervals_agree_with_resampling(runs, found, task, metric, aggregate):
    old, new = ([json.loads(line)[metric] for line in log(run, task).open()] for run in runs)
    picks = np.random.default_rng(0).integers(0, SIZE, (40, SIZE))
    spread = np.std([aggregate([new[n] for n in pick]) - aggregate([old[n] for n in pick]) for pick in picks])
    low, high = found[f"{task}/{metric},none"]["interval"]
    assert (high - low) / 3.92 == pytest.approx(spread, rel=0.3)


def test_a_drop_with_nothing_to_judge_it_by_needs_a_tolerance(runs, found, tmp_path):
    assert (found["odd/rate,none"]["status"], found["odd/rate,none"]["method"]) == ("error", "tolerance only")
    for tolerance, status in ((0.01, "fail"), (0.9, "pass")):
        (tmp_path / "gate.yaml").write_text(f"tasks: {{odd: {{tolerance: {tolerance}}}}}")
        assert findings(*runs, "--config", tmp_path / "gate.yaml")[1]["odd/rate,none"]["status"] == status


def test_without_logs_standard_errors_decide(copies, found):
    for path in copies[1].glob("samples_*"):
        path.unlink()
    unpaired = findings(*copies)[1]
    for name in ("choice/acc,none", "both/acc,none"):
        assert (unpaired[name]["method"], unpaired[name]["status"]) == ("standard errors", "fail")
        assert np.ptp(unpaired[name]["interval"]) > np.ptp(found[name]["interval"])


def test_the_order_of_a_log_does_not_matter(copies, found):
    path = log(copies[1], "filtered")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[::-1]))
    assert findings(*copies)[1] == found


@pytest.mark.parametrize(
    ("field", "named"), [("doc_hash", "documents"), ("target_hash", "documents"), ("prompt_hash", "prompts")]
)
def test_one_changed_document_is_never_a_pass(copies, field, named):
    path = log(copies[1], "choice")
    path.write_text(path.read_text().replace(f'"{field}": "', f'"{field}": "0', 1))
    found = findings(*copies)[1]
    assert (found["both/acc,none"]["status"], named in found["choice/acc,none"]["reason"]) == ("error", True)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda r: r["configs"]["translate"]["generation_kwargs"].update(temperature=0.7), "generation.temperature"),
        (lambda r: r["configs"]["translate"].update(doc_to_text="Say:"), "config.doc_to_text"),
        (lambda r: r["n-shot"].update(translate=5), "fewshot"),
        (lambda r: r.update(chat_template_sha="abc"), "template"),
        (lambda r: r["results"]["translate"].update({"bleu,none": float("nan")}), "no finite value"),
    ],
)
def test_other_settings_are_never_a_pass(copies, change, named):
    edit(next(copies[1].glob("results*")), change)
    finding = findings(*copies)[1]["translate/bleu,none"]
    assert (finding["status"], named in finding["reason"]) == ("error", True)


def test_a_log_cut_short_is_refused(copies):
    path = log(copies[1], "choice")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    result = command("compare", *copies)
    assert (result.exit_code, f"holds 59 of the run's {SIZE} items" in result.stderr) == (2, True)


def test_a_baseline_keeps_the_pairing_but_no_text_or_key(runs, found, tmp_path):
    command("baseline", runs[0], "--output", tmp_path / "baseline.json")
    assert findings(tmp_path / "baseline.json", runs[1])[1] == found
    text = (tmp_path / "baseline.json").read_text()
    assert KEY in next(runs[0].glob("results*")).read_text()
    assert not [word for word in (KEY, "Item", "river") if word in text]


def test_a_report_shows_their_items_but_no_key(runs, tmp_path):
    assert command("report", *runs, "--output", tmp_path / "report.html").exit_code == 0
    html = (tmp_path / "report.html").read_text()
    assert KEY not in html
    assert sentence(3) in html and "[1] yes  (-1.00)\\n[0] no  (-3.00)" in html
