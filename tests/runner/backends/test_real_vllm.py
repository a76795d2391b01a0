"""Runs the real vLLM, in process and as a server. Set LM_EVAL_EXT_TEST_VLLM=1 in an environment that has it."""

import gc
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import PIL.Image
import pytest
import requests
from transformers import AutoModelForCausalLM, AutoTokenizer

from lm_eval_ext.api import Image
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends import connect
from lm_eval_ext.runner.backends.request import Request
from support.api_requests import completions
from support.api_requests import plain as asking
from support.scripted import ScriptedLM

pytestmark = [
    pytest.mark.skipif(not os.environ.get("LM_EVAL_EXT_TEST_VLLM"), reason="needs vLLM and LM_EVAL_EXT_TEST_VLLM=1"),
    pytest.mark.timeout(1200),
    pytest.mark.usefixtures("sample"),
]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
CONTEXT = 8192
ENGINE = {"enforce_eager": True, "max_model_len": CONTEXT, "gpu_memory_utilization": 0.2}
TASKS = [
    "shopping_mmlu_skill1",
    "bfcl_simple_python",
    "bfcl_simple_python_fc",
    "bfcl_simple_python_structured",
    "bfcl_multi_turn_base",
    "bfcl_multi_turn_base_fc",
    "mnms_json",
    "mnms_json_structured",
]


@pytest.fixture(scope="module")
def tool_tokenizer(shared, tmp_path_factory):
    """SmolLM2's tokenizer with a template that shows tools and has the same special tokens."""
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = (shared / "templates" / "Qwen-Qwen2.5-7B-Instruct.jinja").read_text()
    tokenizer.save_pretrained(folder)
    return str(folder)


def check_task(evaluate, lm, task, **arguments):
    results = evaluate(lm, task, limit=1, gen_kwargs={"max_gen_toks": 48}, log_samples=True, **arguments)
    row, record = results["results"][task], results["lm_eval_ext"]["tasks"][task]
    assert 0 <= row["score,none"] <= 1
    assert not row.get("too_long,none")
    assert not row.get("refused,none")
    assert results["lm_eval_ext"]["model"]["name"] == MODEL
    answers = json.dumps(record["answers"])
    assert len(record["answers"]) == 1
    if task == "bfcl_simple_python_structured":
        assert '"[' in answers
    if task == "mnms_json_structured":
        assert r"{\"nodes\": [{\"id\": 0" in answers


def check_judge(evaluate, judge, arguments):
    options = {"data_dir": "sample", "embedder": "none", "judge": judge, "judge_args": arguments}
    results = evaluate(ScriptedLM(lambda _: "Jupiter."), "custom_judge", limit=2, metadata={"custom": options})
    record = results["lm_eval_ext"]["tasks"]["custom_judge"]
    assert record["signature"]["options"]["rated_by"].endswith(",constrained")
    for answer in record["answers"].values():
        assert json.loads(answer["review"]["said"][-1]) == {"rating": answer["review"]["rating"]}


@contextmanager
def loaded(model_class, *arguments, **options):
    lm = model_class(*arguments, **ENGINE | options)
    yield lm
    lm.model.llm_engine.engine_core.shutdown()
    del lm.model
    gc.collect()


class TestInProcess:
    @pytest.fixture(scope="class")
    @classmethod
    def lm(cls, tool_tokenizer):
        from lm_eval.models.vllm_causallms import VLLM

        with loaded(VLLM, MODEL, tokenizer=tool_tokenizer) as lm:
            yield lm

    def test_a_schema_does_not_spoil_a_later_grammar(self, lm):
        schema = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"], "additionalProperties": False}
        asked = [asking("Hi", 20, json_schema=schema), asking("Hi", 20, grammar="start: /z{3}/")]
        assert [completion.text for completion in completions(connect(lm), asked)] == ['{"a": 1}', "zzz"]

    @pytest.mark.parametrize("task", TASKS)
    def test_a_task_runs(self, evaluate, lm, task):
        check_task(evaluate, lm, task)

    def test_each_request_has_its_own_stop_strings_finish_reason_and_usage(self, lm):
        whole, stopped = completions(connect(lm), [asking("1, 2, 3,"), asking("1, 2, 3,", until=[" 5"])])
        assert (whole.text, whole.cut_off, whole.usage.output_tokens) == (" 4, 5, 6", True, 8)
        assert (stopped.text, stopped.cut_off, stopped.usage.prompt_tokens) == (" 4,", False, 8)

    def test_one_token_of_the_context_stays_spare(self, lm, monkeypatch):
        monkeypatch.setattr(lm, "_max_length", 12)
        capped, too_long = completions(connect(lm), [asking("1, 2, 3,"), asking("1, 2, 3, 4,")])
        assert (capped.usage.output_tokens, capped.cut_off, too_long.too_long) == (3, True, True)

    def test_a_seed_decides_a_sampled_reply(self, lm):
        sampled = asking("Once", 12, do_sample=True, temperature=1.5)
        first, again, other = (completions(connect(lm), [replace(sampled, seed=seed)])[0].text for seed in (1, 1, 2))
        assert first == again != other

    def test_a_likelihood_is_that_of_transformers(self, lm):
        context, continuation = "The capital of France is", " not London"
        (scored,) = completions(connect(lm), [Request(context, {}, continuation=continuation)])
        tokens = lm.tokenizer(context + continuation, return_tensors="pt").input_ids
        logprobs = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")(tokens).logits[0].log_softmax(-1)
        expected = logprobs[-3, tokens[0, -2]] + logprobs[-2, tokens[0, -1]]
        assert (scored.logprob, scored.tokens) == (pytest.approx(expected.item(), abs=0.5), 2)

    def test_a_refused_request_leaves_the_engine_empty(self, lm):
        with pytest.raises(InputError, match="no_such_setting"):
            completions(connect(lm), [asking("Hi"), asking("Hi", no_such_setting=1)])
        assert not lm.model.llm_engine.has_unfinished_requests()


class TestJudgeInProcess:
    def test_it_rates_under_a_constraint(self, evaluate):
        check_judge(evaluate, "vllm", {"pretrained": MODEL, **ENGINE})


class TestImages:
    @pytest.fixture(scope="class")
    @classmethod
    def lm(cls):
        from lm_eval.models.vllm_vlms import VLLM_VLM

        # At 512, the image would be a single tile, for which vLLM's Idefics3 counts no patch and fails.
        small = {"size": {"longest_edge": 1024}}
        with loaded(
            VLLM_VLM, VISION_MODEL, max_images=1, max_model_len=1024, mm_processor_kwargs=small, skip_mm_profiling=True
        ) as lm:
            yield lm

    def about(self, colour, **fields):
        text = "<|im_start|>User:<image>What colour is this?<end_of_utterance>\nAssistant:"
        return replace(asking(text), images=[Image(colour, lambda: PIL.Image.new("RGB", (128, 64), colour))], **fields)

    def test_likelihoods_depend_on_the_image(self, lm):
        asked = [self.about(shown, continuation=word) for shown in ("red", "blue") for word in (" Red", " Blue")]
        red_red, red_blue, blue_red, blue_blue = (scored.logprob for scored in completions(connect(lm), asked))
        assert red_red > red_blue
        assert blue_blue > blue_red

    def test_image_tokens_count_against_the_context(self, lm, monkeypatch):
        length = completions(connect(lm), [self.about("red")])[0].usage.prompt_tokens
        assert length > 64
        monkeypatch.setattr(lm, "_max_length", length + 2)
        assert completions(connect(lm), [self.about("red")])[0].usage.output_tokens == 1
        monkeypatch.setattr(lm, "_max_length", length + 1)
        assert completions(connect(lm), [self.about("red")])[0].too_long


class TestServed:
    @pytest.fixture(scope="class")
    @classmethod
    def address(cls, tool_tokenizer, tmp_path_factory):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", MODEL, "--tokenizer", tool_tokenizer]
        command += ["--host=127.0.0.1", f"--port={port}", "--enforce-eager", f"--max-model-len={CONTEXT}"]
        command += ["--gpu-memory-utilization=0.2", "--enable-auto-tool-choice", "--tool-call-parser=hermes"]
        log = tmp_path_factory.mktemp("server") / "log"
        with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
            try:
                while "Application startup complete" not in log.read_text():
                    assert server.poll() is None, log.read_text()[-3000:]
                    time.sleep(1)
                requests.get(f"http://127.0.0.1:{port}/health", timeout=60).raise_for_status()
                yield f"http://127.0.0.1:{port}/v1"
            finally:
                server.terminate()

    @pytest.fixture
    def chat(self, address):
        from lm_eval.models.openai_completions import LocalChatCompletion

        return LocalChatCompletion(f"{address}/chat/completions", model=MODEL, num_concurrent=4)

    @pytest.fixture
    def plain(self, address, tool_tokenizer):
        from lm_eval.models.openai_completions import LocalCompletionsAPI

        return LocalCompletionsAPI(f"{address}/completions", "huggingface", model=MODEL, tokenizer=tool_tokenizer)

    @pytest.mark.parametrize("task", TASKS)
    def test_a_task_runs_on_the_chat_api(self, evaluate, chat, task):
        check_task(evaluate, chat, task)

    @pytest.mark.parametrize("task", TASKS)
    def test_a_task_runs_on_the_completions_api(self, evaluate, plain, task):
        check_task(evaluate, plain, task)

    def test_it_rates_under_a_constraint(self, evaluate, address):
        check_judge(evaluate, "local-chat-completions", f"model={MODEL},base_url={address}/chat/completions")

    def test_its_tools_reach_the_model(self, chat, caplog):
        connect(chat).check_tools()
        assert "test tool" not in caplog.text

    def test_a_limit_beyond_the_context_is_lowered_and_a_long_prompt_fails_alone(self, chat):
        hello, long = ([{"role": "user", "content": text}] for text in ("Hello.", "word " * CONTEXT))
        answered, too_long = completions(connect(chat), [asking(hello, 3 * CONTEXT, until=[" "]), asking(long, 64)])
        assert answered.text
        assert answered.usage.prompt_tokens > 0
        assert too_long.too_long
