import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from litgpt.eval.evaluate import convert_and_evaluate
from transformers import AutoModelForCausalLM, AutoTokenizer

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.loading import litgpt
from lm_eval_ext.models.loading.litgpt import as_transformers
from support.judges import use_own_cache
from support.lit_checkpoints import SHAPE, write_checkpoint, write_lora

TOKENS = torch.arange(100, 124).view(1, -1)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    use_own_cache(monkeypatch, tmp_path / "cache")
    return tmp_path / "cache" / litgpt.CACHE


@pytest.fixture
def checkpoint(tmp_path, tiny_model):
    write_checkpoint(tmp_path / "base", Path(tiny_model))
    return tmp_path / "base"


@pytest.fixture
def conversions(monkeypatch):
    calls, convert = [], litgpt._convert
    monkeypatch.setattr(litgpt, "_convert", lambda *folders: (calls.append(folders), convert(*folders)))
    return calls


def assert_same_logits(folder, model):
    converted = AutoModelForCausalLM.from_pretrained(as_transformers(folder))
    with torch.no_grad():
        torch.testing.assert_close(converted(TOKENS).logits, model(TOKENS), atol=1e-4, rtol=1e-4)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("tied_config", [False, True])
def test_the_converted_model_gives_litgpts_logits(tmp_path, tiny_model, tied_config):
    model = write_checkpoint(tmp_path / "base", Path(tiny_model), tied_config=tied_config)
    assert_same_logits(tmp_path / "base", model)
    assert not json.loads(Path(as_transformers(tmp_path / "base"), "config.json").read_text())["tie_word_embeddings"]


def test_a_merged_lora_checkpoint_gives_the_logits_of_the_tuned_model(tmp_path, checkpoint):
    assert_same_logits(tmp_path / "final", write_lora(tmp_path / "final", checkpoint))


def test_a_training_state_is_read_for_its_model(tmp_path, tiny_model):
    model = write_checkpoint(tmp_path / "step", Path(tiny_model))
    state = {"model": model.state_dict(), "optimizer": torch.optim.AdamW(model.parameters()).state_dict(), "step": 3}
    torch.save(state, tmp_path / "step/lit_model.pth")
    assert_same_logits(tmp_path / "step", model)


def test_the_chat_template_is_kept_and_the_checkpoint_is_not_written_to(checkpoint, tiny_model):
    before = sorted(checkpoint.iterdir())
    template = AutoTokenizer.from_pretrained(as_transformers(str(checkpoint))).chat_template
    assert template
    assert template == AutoTokenizer.from_pretrained(tiny_model).chat_template
    assert sorted(checkpoint.iterdir()) == before


def test_other_models_pass_through(tiny_model):
    for pretrained in (tiny_model, "org/name", object(), None):
        assert as_transformers(pretrained) is pretrained


def test_unchanged_weights_are_converted_once_even_by_jobs_that_start_together(checkpoint, conversions):
    with ThreadPoolExecutor(3) as pool:
        folders = set(pool.map(as_transformers, [checkpoint] * 3))
    (checkpoint / "lit_model.pth").touch()
    assert folders == {as_transformers(checkpoint)}
    assert len(conversions) == 1


def test_new_weights_of_the_same_size_and_date_replace_the_old_conversion(checkpoint, tiny_model):
    weights = checkpoint / "lit_model.pth"
    old, before = as_transformers(checkpoint), weights.stat()
    model = write_checkpoint(checkpoint, Path(tiny_model), seed=1)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert weights.stat().st_size == before.st_size
    assert_same_logits(checkpoint, model)
    assert not Path(old).exists()


def test_an_edited_config_is_picked_up(checkpoint):
    as_transformers(checkpoint)
    edit_config(checkpoint, max_position_embeddings=77)
    assert json.loads(Path(as_transformers(checkpoint), "config.json").read_text())["max_position_embeddings"] == 77


def test_an_interrupted_conversion_leaves_nothing_to_load(checkpoint, cache, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfile", interrupt)
        as_transformers(checkpoint)
    assert [path for path in cache.glob("*/*") if path.is_dir()] == []
    assert Path(as_transformers(checkpoint), "model.safetensors").is_file()


def test_unmerged_lora_weights_name_the_command_that_merges_them(tmp_path, checkpoint):
    write_lora(tmp_path / "final", checkpoint, merge=False)
    with pytest.raises(InputError, match="litgpt merge_lora"):
        as_transformers(tmp_path / "final")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "has no file config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer.json or tokenizer.model"),
        (lambda folder: (folder / "model_config.yaml").write_text("new_field: 1"), "cannot read"),
        (lambda folder: (folder / "lit_model.pth").rename(folder / "lit_model.pth.adapter_v2"), "adapter weights"),
        (lambda folder: os.truncate(folder / "lit_model.pth", 1000), "not a whole PyTorch checkpoint"),
        (lambda folder: torch.save({"model": {}, "by": Path("x")}, folder / "lit_model.pth"), "other than tensors"),
        (lambda folder: torch.save({"odd": torch.ones(1)}, folder / "lit_model.pth"), "cannot convert"),
        (lambda folder: edit_config(folder, num_hidden_layers=1), f"n_layer={SHAPE['n_layer']}, but"),
        (lambda folder: edit_config(folder, attention_bias=True), "k_proj.bias is missing"),
        (lambda folder: edit_config(folder, intermediate_size=48), "has another shape"),
        (lambda folder: edit_config(folder, rope_parameters={"rope_theta": 5e5}), "rope_base=10000, but"),
    ],
)
def test_a_checkpoint_that_cannot_be_trusted_is_refused_with_the_cause(checkpoint, damage, message):
    damage(checkpoint)
    with pytest.raises(InputError, match=message):
        as_transformers(checkpoint)


def test_litgpt_is_needed_only_to_convert(checkpoint, monkeypatch):
    converted = as_transformers(checkpoint)
    monkeypatch.setattr(litgpt, "find_spec", lambda name: None)
    assert as_transformers(checkpoint) == converted
    edit_config(checkpoint, max_position_embeddings=77)
    with pytest.raises(InputError, match="pip install --no-deps litgpt"):
        as_transformers(checkpoint)


def test_litgpt_evaluate_lists_the_packs_tasks(capsys):
    convert_and_evaluate(Path("list"))
    assert {"shopping_mmlu_skill1", "custom_judge", "hellaswag"} <= set(capsys.readouterr().out.splitlines())


def test_both_routes_run_a_shopping_task_alike_on_a_checkpoint_and_a_merged_lora(
    checkpoint, tmp_path, evaluate, monkeypatch
):
    monkeypatch.setenv("LM_EVAL_EXT_DATA", "sample")
    task, final = "shopping_mmlu_skill1", tmp_path / "final"
    write_lora(final, checkpoint)
    command = [sys.executable, "-m", "litgpt", "evaluate", checkpoint, "--tasks", task, "--limit", "3"]
    done = subprocess.run([*command, "--device", "cpu"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    assert f"{task} (sample)" in done.stdout
    convert_and_evaluate(final, task, limit=3, device="cpu")  # What the command calls, without a second start-up.
    answers = []
    for folder in (checkpoint, final):
        theirs = json.loads((folder / "evaluate/results.json").read_text(encoding="utf-8"))["lm_eval_ext"]
        ours = evaluate("gaudi_hf", task, model_args={"pretrained": str(folder)}, device="cpu", limit=3)["lm_eval_ext"]
        assert ours["tasks"][task]["answers"] == theirs["tasks"][task]["answers"]
        answers.append(ours["tasks"][task]["answers"])
    assert answers[0] != answers[1]
