import json
import shutil
from functools import cache
from unittest.mock import patch

import pytest
import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.vision import features
from lm_eval_ext.models.vision.lm import VisionLM
from support.vision import BUILDERS, UNSAVED, noise, save_vlm

IN_ENGINE = ("idefics3", "llava")
NEW_TOKENS = 5
OPTIONS = (" red", " a small blue square", " a small cat")
QUESTIONS = ("What is it?", "Which colour is the shape?")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return cache(lambda kind: save_vlm(kind, tmp_path_factory.mktemp(kind)))


@cache
def processor(folder):
    """Reading a tokenizer takes longer than any test here."""
    return UNSAVED.get(folder) or transformers.AutoProcessor.from_pretrained(folder)


@pytest.fixture
def load(saved):
    def load(kind, **arguments):
        folder = saved(kind)
        read = processor(folder)
        with (
            patch.object(transformers.AutoTokenizer, "from_pretrained", return_value=read.tokenizer),
            patch.object(transformers.AutoProcessor, "from_pretrained", return_value=read),
        ):
            return VisionLM(folder, device="cpu", dtype="float32", **arguments)

    return load


def prompt(lm, question, images=1):
    if not lm.processor.chat_template:
        return f"Question: {question} Answer:"
    content = [*[{"type": "image"}] * images, {"type": "text", "text": question}]
    return lm.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)


def request(text, second, *images):
    kind = "loglikelihood" if isinstance(second, str) else "generate_until"
    return Instance(kind, {}, (text, second, *([{"visual": list(images)}] if images else [])), 0)


def generating(text, *images, **settings):
    return request(text, {"until": [], "max_gen_toks": NEW_TOKENS, "do_sample": False, **settings}, *images)


def inputs(lm, text, images):
    opened = text.startswith(lm.tokenizer.bos_token)
    return lm.processor(text=[text], images=images, return_tensors="pt", add_special_tokens=not opened)


def reference_text(lm, text, images):
    given = inputs(lm, text, images)
    tokens = lm.model.generate(**given, max_new_tokens=NEW_TOKENS, do_sample=False)[0]
    return lm.tok_decode(tokens[given["input_ids"].shape[1] * (lm.backend == "causal") :])


@torch.no_grad()
def reference_likelihood(lm, text, option, images):
    tokens = torch.tensor([lm.tokenizer.encode(option, add_special_tokens=False)])
    if lm.backend == "causal":
        logits = lm.model(**inputs(lm, text + option, images)).logits[:, -tokens.shape[1] - 1 : -1]
    else:
        logits = lm.model(**inputs(lm, text, images), labels=tokens).logits
    return logits.log_softmax(-1).gather(2, tokens[..., None]).sum().item()


def count_encodings(lm):
    calls = []
    tower = next(m for name, m in lm.model.named_modules() if name.endswith(("vision_model", "vision_tower", "visual")))
    tower.register_forward_hook(lambda *_: calls.append(1))
    return calls


def test_a_cpu_encodes_one_tile_at_a_time(load):
    lm, batches = load("idefics3"), []
    lm.model.model.vision_model.embeddings.register_forward_hook(lambda _, __, output: batches.append(len(output)))
    lm.generate_until([generating(prompt(lm, "?"), noise(0))])
    assert len(batches) > 1 and set(batches) == {1}


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [*((kind, {}) for kind in BUILDERS), ("idefics3", {"layout": "static"}), ("idefics3", {"engine": False})],
)
def test_text_and_likelihoods_are_those_of_plain_transformers(load, kind, arguments):
    lm = load(kind, **arguments)
    # The first two differ only in their pixels, so their tokens are equal.
    cases = [(prompt(lm, q), image) for q in QUESTIONS for image in (noise(0), noise(1), noise(2, (40, 90)))]
    texts = lm.generate_until([generating(text, image) for text, image in cases])
    scores = lm.loglikelihood([request(text, option, image) for text, image in cases for option in OPTIONS])

    assert texts == [reference_text(lm, text, [image]) for text, image in cases]
    expected = [reference_likelihood(lm, text, option, [image]) for text, image in cases for option in OPTIONS]
    assert [score for score, _ in scores] == pytest.approx(expected, abs=3e-4)
    assert abs(expected[1] - expected[1 + len(OPTIONS)]) > 3e-3
    in_engine = kind in IN_ENGINE and arguments.get("engine", True)
    assert lm.describe()["images"] == ("engine" if in_engine else "transformers")
    assert bool(lm.stats.prompt_tokens) == in_engine
    assert lm.prompt_length(cases[2][0], [cases[2][1]]) == inputs(lm, cases[2][0], [cases[2][1]])["input_ids"].shape[1]


@pytest.mark.parametrize("engine", [True, False])
def test_training_mode_gives_the_results_of_eval_mode_and_is_restored(load, engine):
    def results(training):
        lm, dropout = load("idefics3", engine=engine), torch.nn.Dropout(0.5)
        lm.model.dropout = dropout
        lm.model.model.connector.register_forward_hook(lambda _, __, output: dropout(output))
        lm.model.train(training)
        text, image = prompt(lm, "What is it?"), noise(0)
        length = lm.prompt_length(text, [image])
        found = lm.loglikelihood([request(text, " red", image)]), lm.generate_until([generating(text, image)])
        assert {module.training for module in lm.model.modules()} == {training}
        return length, found, lm.describe()

    assert results(training=True) == results(training=False)


def test_an_image_is_encoded_once_for_its_copies_options_and_rounds(load):
    lm = load("idefics3")
    encodings = count_encodings(lm)
    for question in QUESTIONS:
        texts = [prompt(lm, f"{copy}. {question}") for copy in range(5)]
        lm.generate_until([generating(text, noise(seed)) for text in texts for seed in (0, 1)])
        lm.loglikelihood([request(text, option, noise(0)) for text in texts for option in OPTIONS])
    assert len(encodings) == 2


def test_outside_the_engine_an_image_is_encoded_once_a_call(load):
    lm = load("gemma3")
    lm.prompt_length(prompt(lm, "?"), [noise(0)])
    encodings = count_encodings(lm)
    lm.loglikelihood([request(prompt(lm, q), o, noise(seed)) for q in QUESTIONS for o in OPTIONS for seed in (0, 1)])
    assert len(encodings) == 2


def test_features_that_were_dropped_are_encoded_again(load, monkeypatch):
    monkeypatch.setattr(features, "MAX_CACHE_BYTES", 1)
    lm = load("llava", cache_tokens=64)
    cases = [(prompt(lm, question), noise(seed)) for question in QUESTIONS for seed in range(4)]
    assert [lm.generate_until([generating(text, image)])[0] for text, image in cases] == [
        reference_text(lm, text, [image]) for text, image in cases
    ]


@pytest.mark.parametrize("kind", ["idefics3", "gemma3"])
def test_several_images_and_none_share_a_call(load, kind):
    lm = load(kind)
    images, text = [noise(0), noise(1, (20, 60))], prompt(lm, "Alike?", images=2)
    replies = lm.generate_until([generating("Once upon"), generating(text, *images), generating(text, *images[::-1])])
    assert replies[1:] == [reference_text(lm, text, images), reference_text(lm, text, images[::-1])]
    assert replies[0] == load(kind, engine=False).generate_until([generating("Once upon")])[0]


@pytest.mark.parametrize("kind", ["idefics3", "gemma3"])
def test_the_reply_cache_tells_images_apart(load, kind, tmp_path):
    lm = load(kind)
    cached, text = CachingLM(lm, str(tmp_path / "replies.db")), prompt(lm, "?")
    scores = [cached.loglikelihood([request(text, " red", noise(seed))])[0][0] for seed in (0, 1, 0)]
    assert scores[0] == scores[2] != scores[1]
    assert len(cached.dbdict) == 2


def test_beam_search_and_grammars_see_the_image(load):
    lm = load("llava")
    text, image = prompt(lm, "?"), noise(0)
    beams = lm.model.generate(**inputs(lm, text, [image]), max_new_tokens=NEW_TOKENS, num_beams=2)[0, -NEW_TOKENS:]
    assert lm.generate_until([generating(text, image, num_beams=2)]) == [lm.tok_decode(beams)]
    plain = load("llava", engine=False)
    asked = generating(text, image, grammar='start: "(" /[A-D]/ ")"')
    assert lm.generate_until([asked]) == plain.generate_until([asked])
    assert lm.generate_until([asked])[0] in ("(A)", "(B)", "(C)", "(D)")


def test_lm_evals_own_tasks_have_their_images_placed_by_the_template(load):
    lm = load("gemma3")
    assert lm.apply_chat_template([{"role": "user", "content": "<image>Why?"}]) == prompt(lm, "Why?")


@pytest.mark.parametrize("kind", ["idefics3", "gemma3"])
def test_a_prompt_beyond_the_context_is_refused_and_not_cut_through_its_image(load, kind):
    lm = load(kind, max_length=12)
    with pytest.raises(InputError, match="do not fit the context of 12"):
        lm.generate_until([generating(prompt(lm, "?"), noise(0))])


def test_image_settings_shorten_prompts_and_change_the_fingerprint(load, saved):
    tiled, whole = load("idefics3"), VisionLM(saved("idefics3"), device="cpu", do_image_splitting=False)
    text = prompt(tiled, "?")
    assert whole.prompt_length(text, [noise(0)]) < tiled.prompt_length(text, [noise(0)])
    assert whole.fingerprint() != tiled.fingerprint() != load("idefics3", image_max_side=20).fingerprint()
    with pytest.raises(InputError, match="image_max_side must be a positive whole number"):
        load("idefics3", image_max_side="large")


def test_a_text_model_refuses_images(tiny_model):
    lm = VisionLM(str(tiny_model), device="cpu")
    assert not lm.MULTIMODAL
    with pytest.raises(InputError, match="reads only text"):
        lm.generate_until([generating("<image>?", noise(0))])


def test_a_language_model_saved_without_its_vision_tower_reads_only_text(saved, tmp_path):
    folder = shutil.copytree(saved("mllama"), tmp_path / "alone")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"architectures": ["MllamaForCausalLM"]}))
    lm = VisionLM(str(folder), device="cpu")
    assert (lm.MULTIMODAL, type(lm.model).__name__) == (False, "MllamaForCausalLM")


def test_a_checkpoint_whose_processor_cannot_load_still_reads_text(saved, caplog):
    with patch.object(transformers.AutoProcessor, "from_pretrained", side_effect=ImportError("no torchvision")):
        lm = VisionLM(saved("qwen2_vl"), device="cpu")
    assert not lm.MULTIMODAL
    assert "its processor cannot be loaded" in caplog.text
    assert lm.loglikelihood([request("Once upon", " a time")])[0][0] < 0
