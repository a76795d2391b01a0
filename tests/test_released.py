"""What a release stored still opens, and still compares with a new run."""

import json
import shutil

import pytest
from lm_eval.api.registry import get_model

from lm_eval_ext.results.record import read_run
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.saved import score_saved
from support.made_runs import command

pytestmark = pytest.mark.usefixtures("sample")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def released(shared):
    return shared / "released/7a6a8a9"


@pytest.mark.parametrize("name", ["text", "images"])
def test_a_released_run_is_scored_compared_and_reported(released, name, tmp_path):
    run = read_run(released / name)
    for task, record in run.record.tasks.items():
        for saved in (run.path, run.samples_file(task)):
            again = score_saved(task, saved)
            assert again["results"][task]["score,none"] == pytest.approx(run.results["results"][task]["score,none"])
            assert again["configs"][task]["metadata"]["signature"] == str(record.signature)
    assert command("compare", released / f"{name}-baseline.json", released / name).exit_code == 0
    assert command("report", released / name, "--output", tmp_path / "report.html").exit_code == 0


def test_a_new_run_is_comparable_with_the_released_baseline(released, evaluate, tmp_path):
    tasks = ["shopping_mmlu_skill1", "mnms_json"]
    lm = get_model("gaudi_hf")(pretrained=MODEL, dtype="float32", device="cpu")
    write_results(evaluate(lm, tasks, limit=6, gen_kwargs="max_gen_toks=24"), tmp_path / "results.json")
    others = {name: {"skip": True} for name in ("bfcl_*", "custom_judge")}
    (tmp_path / "gate.yaml").write_text(json.dumps({"tasks": others}))
    done = command(
        "compare", released / "text-baseline.json", tmp_path / "results.json", "--config", tmp_path / "gate.yaml"
    )
    assert done.exit_code == 0, done.output


def test_a_released_reply_cache_answers_every_request(released, evaluate, tmp_path, monkeypatch):
    shutil.copyfile(released / "replies_rank0.db", tmp_path / "replies_rank0.db")
    # The release tokenized as `AutoTokenizer` does, and replies to other tokens are rightly not served.
    lm = get_model("gaudi_hf")(pretrained=MODEL, tokenizer=MODEL, dtype="float32", device="cpu")
    monkeypatch.setattr("lm_eval_ext.runner.distributor.RequestDistributor.complete", None)
    tasks = ["shopping_mmlu_skill1", "mnms_json"]
    results = evaluate(lm, tasks, limit=6, gen_kwargs="max_gen_toks=24", use_cache=str(tmp_path / "replies"))
    stored = read_run(released / "text").record.tasks
    assert all(results["lm_eval_ext"]["tasks"][task]["answers"] == stored[task].answers for task in tasks)
