import pytest
from lm_eval.api.model import CachingLM
from lm_eval.models.huggingface import HFLM

from lm_eval_ext.api import Prompt
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.generation import GenerationConfig, configure
from support.scripted import ScriptedLM


def ask(lm, *arguments, **fields):
    return ModelClient(lm).respond([Prompt(*arguments, **fields)])[0]


@pytest.fixture(scope="module")
def hf(tiny_model):
    return HFLM(str(tiny_model), device="cpu", max_length=40, batch_size=4)


def test_the_users_settings_hold_over_the_benchmarks():
    lm = ScriptedLM(lambda prompt: "a.b")
    config = GenerationConfig({"max_new_tokens": 9, "temperature": 0.5, "until": "."}, system="First.")
    assert ModelClient(lm).respond([configure(Prompt("Text", 5), config)])[0].text == "a"
    settings = {"until": ["."], "max_gen_toks": 9, "temperature": 0.5, "do_sample": True}
    assert lm.waves == [[("First.\n\nText", settings)]]


def test_new_tokens_are_capped_and_a_long_prompt_fails_alone(hf):
    capped, too_long = ModelClient(hf).respond([Prompt("word " * 30, 4096), Prompt("word " * 50, 4096)])
    tokens = hf.tokenizer("word " * 30, return_tensors="pt").input_ids
    assert capped.text == hf.tokenizer.decode(hf.model.generate(tokens, max_length=40)[0, tokens.shape[1] :])
    assert (capped.cut_off, capped.too_long, too_long.too_long) == (True, False, True)


def test_a_stop_string_is_no_cut_off_and_the_model_is_left_as_it_was(hf):
    before = dict(vars(hf))
    whole = ask(hf, "word", 8).text
    stopped = ask(hf, "word", 8, stop=[whole[10:14]])
    assert (stopped.text, stopped.cut_off) == (whole[:10], False)
    assert vars(hf) == before


def test_cached_replies_belong_to_one_model(tmp_path):
    class Other(ScriptedLM):
        pass

    models = [ScriptedLM(lambda _: "first"), ScriptedLM(lambda _: "unasked"), Other(lambda _: "other")]
    assert [ask(CachingLM(lm, str(tmp_path / "db")), "Text", 5).text for lm in models] == ["first", "first", "other"]


def test_a_run_that_dies_keeps_its_finished_replies(hf, tmp_path, monkeypatch):
    client = ModelClient(CachingLM(hf, str(tmp_path / "db")))
    prompts = [Prompt(f"word {number}", 3) for number in range(8)]
    batches, generate = [], hf._model_generate

    def die_once(**arguments):
        batches.append(len(arguments["context"]))
        if len(batches) == 2:
            raise KeyboardInterrupt
        return generate(**arguments)

    monkeypatch.setattr(hf, "_model_generate", die_once)
    with pytest.raises(KeyboardInterrupt):
        client.respond(prompts)
    assert len(client.respond(prompts)) == 8
    assert batches == [4, 4, 4]


def test_a_model_that_cannot_constrain_is_refused(hf):
    with pytest.raises(InputError, match="constrains its replies"):
        ask(hf, "word", 8, constraint={"json_schema": {}})


def test_cached_replies_belong_to_one_quantization(tmp_path):
    replies = []
    for quantization in (None, "fp8"):
        lm = ScriptedLM(lambda _, name=quantization: str(name))
        lm.model_args = {"model": "m", "quantization": quantization}
        replies.append(ask(CachingLM(lm, str(tmp_path / "db")), "Text", 5).text)
    assert replies == ["None", "fp8"]


def test_no_sampling_means_no_temperature():
    assert (
        configure(Prompt("Text", 5), GenerationConfig({"do_sample": False, "temperature": 0.7})).sampling["temperature"]
        == 0
    )


def test_the_task_files_settings_hold_where_no_one_else_sets_them():
    config = GenerationConfig({"temperature": 0.5}, defaults={"max_gen_toks": 7, "until": ["."], "do_sample": False})
    plain, own = configure(Prompt("Text"), config), configure(Prompt("Text", 3, ["!"]), config)
    assert (plain.max_tokens, plain.stop, own.max_tokens, own.stop) == (7, ["."], 3, ["!"])
    assert plain.sampling == {"temperature": 0.5, "do_sample": True}


def test_a_model_in_training_mode_answers_without_dropout_and_keeps_its_mode(tiny_model):
    lm = HFLM(str(tiny_model), device="cpu", attention_dropout=0.9)
    expected = ask(lm, "word word word", 8).text
    lm.model.train()
    assert ask(lm, "word word word", 8).text == expected
    assert all(module.training for module in lm.model.modules())
