"""Whole runs through lm-eval."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from lm_eval_ext import catalog
from lm_eval_ext.cli.main import main
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.saved import score_saved
from support.reform import load_task, pixels
from support.scripted import ScriptedLM
from support.vision import SMOLVLM, save_vlm

SAMPLE = {"data_dir": "sample"}
SHAPES = ["reform_vqa_v2", "reform_tdiuc_color", "reform_grounded_ic15", "reform_nocaps", "reform_visdial"]
LIKELIHOODS = ["reform_vqa_v2_likelihood", "reform_tdiuc_color_likelihood", "reform_visdial_likelihood"]


class Seeing(ScriptedLM):
    MULTIMODAL = True

    def loglikelihood(self, requests):
        return [(-len(request.args[1]), False) for request in requests]


@pytest.fixture(scope="module")
def tiny_vlm(tmp_path_factory):
    return save_vlm("idefics3", tmp_path_factory.mktemp("vlm"))


def replies(results):
    return {task: [line["filtered_resps"] for line in lines] for task, lines in results["samples"].items()}


def test_all_tasks_run_and_their_export_scores_the_same(evaluate, tmp_path):
    model = Seeing(lambda prompt: f" ({'ABCDE'[len(prompt) % 5]}) EXIT, a red square")
    results = evaluate(model, ["reform", "reform_likelihood"], metadata=SAMPLE)

    def score(name, of=results):
        return of["results"][name]["score,none"]

    for total in "reform", "reform_likelihood":
        dimensions = [catalog.leaves(name) for name in catalog.group(total).members]
        means = [sum(map(score, tasks)) / len(tasks) for tasks in dimensions]
        assert score(total) == pytest.approx(sum(means) / len(means))
    for name, definition in catalog.tasks_of("reform").items():
        reported = {key.removesuffix(",none") for key in results["results"][name] if key.endswith(",none")}
        assert {key.removesuffix("_stderr") for key in reported} <= {*definition.metrics, "unparsed", "too_long"}, name
    assert "iVBORw0KGg" not in json.dumps(results["samples"])

    write_results({key: results[key] for key in ("results", "lm_eval_ext")}, tmp_path / "results.json")
    exported = CliRunner().invoke(main, ["export", str(tmp_path / "results.json"), "--to", str(tmp_path / "out")])
    assert exported.exit_code == 0, exported.output
    for total in "reform", "reform_likelihood":
        again = score_saved(total, tmp_path / "out")
        for task in total, *catalog.leaves(total):
            figures = {key: value for key, value in results["results"][task].items() if key.endswith(",none")}
            assert {key: again["results"][task][key] for key in figures} == pytest.approx(figures), task
    last = json.loads(next((tmp_path / "out/visdial").glob("VisDial_SingleChoice_generation_*")).read_text())[-1]
    assert any(all(turn["value"] in prompt for turn in last["history"]) for prompt in model.prompts)


def test_a_text_only_model_is_refused_before_it_runs(evaluate, tiny_model):
    with pytest.raises(InputError, match="this model reads only text"):
        evaluate("gaudi_hf", "reform_gqa", model_args={"pretrained": str(tiny_model)}, metadata=SAMPLE)


def test_hf_multimodal_generates_the_same_text_and_refuses_likelihood(evaluate, tiny_vlm):
    arguments = {"model_args": {"pretrained": tiny_vlm, "dtype": "float32"}, "device": "cpu", "metadata": SAMPLE}
    brief = {"limit": 1, "gen_kwargs": {"max_gen_toks": 3}, "batch_size": 5}
    ours, theirs = (evaluate(model, SHAPES, **arguments, **brief) for model in ("gaudi_hf", "hf-multimodal"))
    assert replies(ours) == replies(theirs)
    with pytest.raises(InputError, match="loglikelihood"):
        evaluate("hf-multimodal", LIKELIHOODS[0], **arguments, **brief)


def test_prompts_too_long_with_their_image_are_counted_and_score_nothing(evaluate, tiny_vlm):
    model_args = {"pretrained": tiny_vlm, "max_length": 40}
    results = evaluate("gaudi_hf", "reform_nocaps", model_args=model_args, device="cpu", metadata=SAMPLE)
    assert results["lm_eval_ext"]["tasks"]["reform_nocaps"]["replies"]["too_long"] == 3
    assert results["results"]["reform_nocaps"]["unparsed,none"] == 1


def test_a_chat_api_is_sent_the_very_pixels(evaluate):
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": "(A)"}}]}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        model_args = {"model": "served", "base_url": f"http://127.0.0.1:{server.server_port}/v1/chat/completions"}
        results = evaluate("local-chat-completions", "reform_refcoco", model_args=model_args, limit=1, metadata=SAMPLE)
        server.shutdown()

    first, *later = bodies[0]["messages"]
    sent = Image.open(io.BytesIO(base64.b64decode(first["content"][0]["image_url"]["url"].partition(",")[2])))
    assert pixels(sent) == pixels(load_task("refcoco").items[0].image.load())
    assert [type(message["content"]) for message in later] == [str, str]
    assert (len(bodies), results["results"]["reform_refcoco"]["hit_rate,none"]) == (5, 1)


def test_smolvlm_agrees_with_plain_transformers_on_every_shape(evaluate):
    from lm_eval_ext.models.gaudi_hf import GaudiHF

    lm = GaudiHF(SMOLVLM, device="cpu", dtype="float32", do_image_splitting=False)
    results = evaluate(lm, SHAPES + LIKELIHOODS, limit=1, metadata=SAMPLE | {"reform": {"copies": 2}})
    assert lm.describe()["images"] == "engine"
    for task, (line,) in results["samples"].items():
        image = load_task(task.removeprefix("reform_")).items[0].image.load()
        # The last variant of the last round reuses the most of the prefix cache.
        (text, settings), reply = line["arguments"][-1], line["filtered_resps"][-1]
        inputs = lm.processor(text=text, images=[image], return_tensors="pt")
        start = inputs["input_ids"].shape[1]
        if task in SHAPES:
            tokens = lm.model.generate(**inputs, max_new_tokens=settings["max_gen_toks"], do_sample=False)
            assert reply == lm.tokenizer.decode(tokens[0, start:], skip_special_tokens=True), task
            continue
        inputs = lm.processor(text=text + settings["continuations"][-1], images=[image], return_tensors="pt")
        with torch.no_grad():
            logprobs = lm.model(**inputs).logits[0, start - 1 : -1].log_softmax(-1)
        assert reply[-1] == pytest.approx(
            logprobs.gather(1, inputs["input_ids"][0, start:, None]).sum().item(), abs=1e-3
        )
