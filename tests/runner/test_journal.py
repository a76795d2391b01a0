"""A run that is killed goes on where it stopped."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import psutil
import pytest
from lm_eval.api.registry import get_model

from support.judges import use_own_cache
from support.loopback import serving
from support.ranks import TWO_RANKS
from support.scripted import ScriptedLM

pytestmark = pytest.mark.usefixtures("sample")
SKILL = "shopping_mmlu_skill1"


def lines_in(folder):
    return sum(path.read_bytes().count(b"\n") for path in folder.glob("*/*.jsonl"))


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


def record_in(folder):
    (file,) = folder.glob("*/results*.json")
    return json.loads(file.read_text())["lm_eval_ext"]["tasks"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_killed_run_on_an_api_repeats_only_what_was_in_flight(stop, tmp_path, monkeypatch):
    use_own_cache(monkeypatch, tmp_path)
    asked, lock, released, journals = [], threading.Lock(), threading.Event(), tmp_path / "journals-2"

    def respond(handler):
        with lock:
            asked.append(json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))["prompt"])
            hangs = len(asked) > 9
        if hangs:
            released.wait(600)
        handler.send(json.dumps({"choices": [{"text": "1", "finish_reason": "stop"}]}).encode())

    with serving(respond) as address:
        words = [sys.executable, "-m", "lm_eval", "--model", "local-completions", "--tasks", SKILL]
        words += ["--model_args", f"model=m,base_url={address},tokenizer_backend=None,num_concurrent=2"]
        words += ["--output_path", tmp_path / "run"]
        restore_ctrl_c = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
        with subprocess.Popen(words, stderr=subprocess.DEVNULL, preexec_fn=restore_ctrl_c) as process:
            try:
                wait_until(lambda: len(asked) == 11 and lines_in(journals) == 9, process)
                process.send_signal(stop)
                process.wait(60)  # The two requests still hang.
            finally:
                released.set()
                process.kill()
        subprocess.run(words, check=True, capture_output=True, env=os.environ | {"LM_EVAL_EXT_RESUME": "1"})
    assert Counter(Counter(asked).values()) == {1: len(record_in(tmp_path / "run")[SKILL]["answers"]) - 2, 2: 2}
    assert not any(journals.iterdir())


def dies_after(count):
    """Returns a model that reports `count` replies one by one, and is then interrupted."""

    def generate(requests):
        for request in requests[:count]:
            lm.cache_hook.add_partial("generate_until", request.args, "old")
        raise KeyboardInterrupt

    lm = ScriptedLM(None)
    lm.generate_until = generate
    return lm


def test_without_verified_weights_old_work_is_kept_and_used_only_on_request(evaluate, journals, caplog, monkeypatch):
    def old_replies(**arguments):
        answers = evaluate(ScriptedLM(lambda _: "new"), SKILL, **arguments)["lm_eval_ext"]["tasks"][SKILL]["answers"]
        return list(answers.values()).count("old")

    with pytest.raises(KeyboardInterrupt):
        evaluate(dies_after(3), SKILL)
    assert "3 replies are kept. To go on from them, run the same command again with LM_EVAL_EXT_RESUME=1" in caplog.text
    assert (old_replies(), lines_in(journals)) == (0, 3)
    assert "has unfinished work from an earlier run" in caplog.text
    monkeypatch.setenv("LM_EVAL_EXT_RESUME", "1")
    assert (old_replies(limit=5), lines_in(journals)) == (0, 3)
    assert (old_replies(), lines_in(journals)) == (3, 0)


@pytest.mark.parametrize("sampling", ["", ",temperature=1.5"])
def test_gaudi_hf_goes_on_by_itself_to_the_uninterrupted_result(evaluate, tiny_model, journals, monkeypatch, sampling):
    lm, tasks = get_model("gaudi_hf")(str(tiny_model), device="cpu"), [SKILL, "mnms_step"]
    stream, finished = lm.generate_stream, []

    def run(die_at=None, **arguments):
        def counting(requests, on_finish, more):
            def count(index, result):
                if len(finished) == die_at:
                    raise KeyboardInterrupt
                finished.append(index)
                on_finish(index, result)

            stream(requests, count, more)

        finished.clear()
        monkeypatch.setattr(lm, "generate_stream", counting)
        arguments |= {"limit": 3, "gen_kwargs": f"max_gen_toks=3{sampling}", "metadata": {"mnms": {"max_reply": 2}}}
        return {
            name: task["answers"] for name, task in evaluate(lm, tasks, **arguments)["lm_eval_ext"]["tasks"].items()
        }

    whole, total = run(), len(finished)
    with pytest.raises(KeyboardInterrupt):
        run(die_at=7)
    assert (run(), len(finished), lines_in(journals)) == (whole, total - 7, 0)
    assert (run(torch_random_seed=1) != whole) == bool(sampling)

    with pytest.raises(KeyboardInterrupt):
        run(die_at=7)
    lm.model.lm_head.weight.data[0, 0] += 1
    run()
    assert len(finished) == total


@pytest.mark.parametrize("tensor_parallel", [1, 2], ids=["data", "tensor"])
def test_two_ranks_that_are_killed_go_on_to_one_processs_result(tensor_parallel, evaluate, tmp_path, monkeypatch):
    from support.models import save_model

    use_own_cache(monkeypatch, tmp_path)
    model, journals = save_model(tmp_path / "model"), tmp_path / "journals-2"
    rows = [
        {
            "input_field": f"Question {n}",
            "output_field": "a",
            "task_name": "t",
            "task_type": "generation",
            "metric": "bleu",
        }
        for n in range(400)
    ]
    (tmp_path / "data/skills").mkdir(parents=True)
    (tmp_path / "data/skills/skill1.json").write_text("\n".join(map(json.dumps, rows)))
    metadata, generation = {"data_dir": str(tmp_path / "data")}, "max_gen_toks=24,temperature=0.7"
    words = [*TWO_RANKS]
    words += ["-m", "lm_eval", "--model", "gaudi_hf", "--device", "cpu", "--tasks", SKILL, "--gen_kwargs", generation]
    words += [
        "--model_args",
        f"pretrained={model},tensor_parallel={tensor_parallel}",
        "--metadata",
        json.dumps(metadata),
    ]
    words += ["--output_path", tmp_path / "run"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(
                lambda: len([path for path in journals.glob("*/*") if path.stat().st_size]) == 3 - tensor_parallel,
                process,
            )
        finally:
            for each in (*psutil.Process(process.pid).children(recursive=True), process):
                each.kill()
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "goes on from the" in done.stderr
    alone = evaluate(
        "gaudi_hf", SKILL, model_args=f"pretrained={model}", device="cpu", metadata=metadata, gen_kwargs=generation
    )
    assert record_in(tmp_path / "run")[SKILL]["answers"] == alone["lm_eval_ext"]["tasks"][SKILL]["answers"]
    assert lines_in(journals) == 0
