import pytest
from lm_eval.api.registry import get_model

from support.made_runs import command


def rows(*words):
    done = command("estimate", *words)
    assert done.exit_code == 0, done.output
    table = done.stdout.partition("\n\n")[0].splitlines()[2:]
    return {line.split()[0]: [cell.replace(",", "") for cell in line.split()[1:]] for line in table}


@pytest.mark.parametrize("task", ["shopping_mmlu_skill1", "bfcl_simple_python", "mnms_json"])
def test_the_estimate_is_what_a_single_turn_run_then_records(evaluate, sample, tiny_model, task):
    items, requests, prompt, distinct, output = map(
        int, rows(task, "--tokenizer", tiny_model, "--gen-kwargs", "max_gen_toks=2")[task]
    )
    lm = get_model("gaudi_hf")(str(tiny_model), device="cpu")
    record = evaluate(lm, task, gen_kwargs="max_gen_toks=2")["lm_eval_ext"]["tasks"][task]
    usage = record["usage"]
    assert (items, requests, prompt) == (len(record["answers"]), usage["requests"], usage["prompt_tokens"])
    assert distinct == pytest.approx(usage["prompt_tokens"] - usage["cached_tokens"], rel=0.05)
    assert usage["output_tokens"] <= output == 2 * requests


def test_dialogues_are_marked_and_tasks_add_up(sample, tiny_model):
    found = rows("bfcl_multi_turn_base,shopping_mmlu_skill2", "--tokenizer", tiny_model, "--limit", 1)
    assert (found["bfcl_multi_turn_base"][:2], found["Total"][:2]) == (["*", "1"], ["*", "2"])


def test_large_data_is_not_downloaded_for_an_estimate(tiny_model, monkeypatch):
    monkeypatch.setattr("lm_eval_ext.cli.estimate.MAX_DOWNLOAD_BYTES", -1)
    monkeypatch.setattr("lm_eval_ext.catalog.TaskDefinition.load", None)
    assert rows("bfcl_simple_python", "--tokenizer", tiny_model)["bfcl_simple_python"][0] == "400"
