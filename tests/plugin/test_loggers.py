"""lm-eval's own loggers, on a run that mixes the pack's tasks with another."""

import json
import sys
from types import SimpleNamespace

import pytest
from lm_eval.loggers import TrackioLogger, WandbLogger
from lm_eval.models.openai_completions import LocalChatCompletion

from support.loopback import serving
from support.scripted import ScriptedLM

pytestmark = pytest.mark.usefixtures("sample")
TASKS = ["shopping_mmlu", "bfcl_multi_turn_base", "mnms_json"]


@pytest.fixture
def wandb_tables(tmp_path, monkeypatch):
    """Logs results as the command does, with the real client offline, and returns its tables by name."""
    for name in ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")

    def log(results):
        samples, logger = results.pop("samples"), WandbLogger({"mode": "offline", "dir": str(tmp_path)})
        try:
            logger.post_init(results)
            logger.log_eval_result()
            logger.log_eval_samples(samples)
        finally:
            logger.run.finish()
        files = tmp_path.glob("wandb/offline-run-*/files/media/table/**/*.table.json")
        return {file.name.partition("_eval_results")[0]: json.loads(file.read_text()) for file in files}

    return log


@pytest.mark.parametrize("predict_only", [False, True])
def test_wandb_gets_a_sample_table_for_every_task(evaluate, plain_task, wandb_tables, predict_only):
    results = evaluate(
        ScriptedLM(lambda _: "1"), [*TASKS, *([] if predict_only else [plain_task])], predict_only=predict_only
    )
    sizes = {name: len(lines) for name, lines in results["samples"].items()}
    tables = wandb_tables(results)
    assert {name: len(tables[name]["data"]) for name in sizes} == sizes
    assert ("score" in tables["shopping_mmlu_skill2"]["columns"], "plain" in tables) == (not predict_only,) * 2


def test_wandb_takes_the_messages_that_a_chat_api_was_sent(evaluate, wandb_tables):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}

    def respond(handler):
        sent = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        message = {"content": "Done."} if len(sent["messages"]) % 3 else {"content": None, "tool_calls": [call]}
        handler.send(json.dumps({"choices": [{"finish_reason": "stop", "message": message}]}).encode(), 200)

    with serving(respond) as address:
        results = evaluate(LocalChatCompletion(address, model="m", tokenizer_backend=None), "bfcl_multi_turn_base_fc")
    assert len(wandb_tables(results)["bfcl_multi_turn_base_fc"]["data"]) == 2


def test_trackio_gets_the_scores_and_a_trace_for_every_sample(evaluate, monkeypatch):
    logged = []
    stand_in = SimpleNamespace(init=dict, config={}, Trace=dict, log=lambda values, step: logged.append(values))
    monkeypatch.setitem(sys.modules, "trackio", stand_in)
    results = evaluate(ScriptedLM(lambda _: "1"), TASKS)
    samples, logger = results.pop("samples"), TrackioLogger()
    logger.post_init(results)
    logger.log_eval_result()
    logger.log_eval_samples(samples)
    assert logged[0]["shopping_mmlu_skill2/score"] == 0.25
    traces = [trace for values in logged[1:] for trace in values.values()]
    assert len(traces) == sum(map(len, samples.values()))
    assert all(trace["messages"][1]["content"] == "1" and "score" in trace["metadata"] for trace in traces)
