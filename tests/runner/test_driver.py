import json
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.api.registry import get_model
from lm_eval.models.openai_completions import LocalCompletionsAPI

from lm_eval_ext.api import Prompt, ask, together, wait_for
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.driver import ConversationState
from support.loopback import serving
from support.scripted import ScriptedLM

SKILL = "shopping_mmlu_skill2"


def turns(name, count, tokens=1):
    heard = []
    for turn in range(count):
        heard.append((yield from ask(Prompt(f"{name} {turn}", tokens))).text)
    return heard


@given(st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=8), st.none() | st.integers(1, 4))
def test_every_conversation_gets_its_own_replies(shapes, max_open):
    def talk(number, widths):
        heard = []
        for turn, width in enumerate(widths):
            heard += [reply.text for reply in (yield [Prompt(f"{number}/{turn}/{copy}") for copy in range(width)])]
        return heard

    lm, results = ScriptedLM(lambda prompt: prompt), []
    driver = ModelClient(lm).driver()
    driver.start_all(((talk(*entry), ConversationState()) for entry in enumerate(shapes)), max_open, results.append)
    driver.run()
    assert results == [
        [
            [f"{n}/{turn}/{copy}" for turn, width in enumerate(widths) for copy in range(width)]
            for n, widths in enumerate(shapes)
        ]
    ]
    assert all(len({prompt.partition("/")[0] for prompt, _ in wave}) <= (max_open or 8) for wave in lm.waves)


@pytest.mark.parametrize("nested", [False, True])
def test_on_a_server_no_conversation_waits_for_another(nested):
    last_turn_seen = threading.Event()

    def respond(handler):
        prompt = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))["prompt"]
        if prompt == "fast 4":
            last_turn_seen.set()
        waited = last_turn_seen.wait(60) if prompt == "slow 0" else True
        handler.send(json.dumps({"choices": [{"text": str(waited), "finish_reason": "stop"}]}).encode())

    with serving(respond) as address:
        client = ModelClient(LocalCompletionsAPI(address, model="m", tokenizer_backend=None, num_concurrent=2))
        both = [turns("slow", 1), turns("fast", 5)]
        heard = client.converse([together(both)])[0] if nested else client.converse(both)
    assert heard == [["True"], ["True"] * 5]


def test_on_gaudi_hf_a_next_turn_joins_the_running_batch(tiny_model):
    ended = []

    def named(name, count, tokens):
        yield from turns(name, count, tokens)
        ended.append(name)

    client = ModelClient(get_model("gaudi_hf")(str(tiny_model), device="cpu"))
    client.converse([named("long", 1, 200), named("short", 4, 1)])
    assert ended == ["short", "long"]


@pytest.mark.parametrize("name", ["hf", "gaudi_hf"])
def test_usage_is_recorded_for_every_item_and_task(evaluate, sample, tiny_model, name):
    lm = get_model(name)(str(tiny_model), device="cpu")
    results = evaluate(lm, SKILL, gen_kwargs="max_gen_toks=3")
    record = results["lm_eval_ext"]["tasks"][SKILL]
    lengths = {line["item"]: len(lm.tok_encode(line["arguments"][0][0])) for line in results["samples"][SKILL]}
    assert {item: usage["prompt_tokens"] for item, usage in record["item_usage"].items()} == lengths
    total = record["usage"]
    assert (total["prompt_tokens"], total["output_tokens"], total["requests"]) == (sum(lengths.values()), 12, 4)
    assert total["seconds"] > 0
    assert (total.get("cached_tokens", 0) > 0) == (name == "gaudi_hf")


def test_a_run_shows_one_progress_bar_in_items(evaluate, sample, tiny_model, capsys):
    lm = get_model("gaudi_hf")(str(tiny_model), device="cpu")
    capsys.readouterr()
    evaluate(lm, [SKILL, "mnms_step"], limit=2, gen_kwargs="max_gen_toks=1", metadata={"mnms": {"max_reply": 2}})
    bars = [line for line in capsys.readouterr().err.replace("\r", "\n").splitlines() if "%|" in line]
    assert all(line.startswith("Answering") for line in bars)
    assert "4/4" in bars[-1]


def test_a_conversation_that_waits_for_a_tool_holds_up_no_other():
    started = Future()

    def waiting(tool):
        return (yield from turns((yield from wait_for(tool)), 1))

    def busy():
        started.set_result((yield from turns("busy", 3))[-1])

    with ThreadPoolExecutor(1) as pool:
        heard, _ = ModelClient(ScriptedLM(str.upper)).converse([waiting(pool.submit(started.result, 60)), busy()])
    assert heard == ["BUSY 2 0"]
