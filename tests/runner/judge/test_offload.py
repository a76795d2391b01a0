import shutil
from types import SimpleNamespace

import psutil
import pytest
import torch

from lm_eval_ext.runner.judge.offload import offloaded


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(tmp_path))


def assorted():
    model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 9))
    model[1].weight = model[0].weight
    model.register_buffer("flags", torch.tensor([True, False, True]))
    model.register_buffer("scale", torch.tensor(0.5, dtype=torch.bfloat16))
    model.register_buffer("columns", torch.randn(3, 5).to(torch.float8_e4m3fn).t())
    model.register_buffer("nothing", torch.empty(0))
    with torch.inference_mode():
        model.register_buffer("inferred", torch.arange(3))
    return model


def contents(model):
    return {name: (t.float().tolist(), t.dtype, t.stride()) for name, t in model.state_dict().items()}


def test_every_kind_of_tensor_comes_back_even_after_a_failure(tmp_path):
    model, tokens = assorted(), torch.tensor([1, 2])
    before, logits = contents(model), model(tokens)
    with pytest.raises(KeyboardInterrupt), offloaded(SimpleNamespace(model=model)):
        assert torch.equal(model(tokens), logits)
        assert list(tmp_path.iterdir()) == []
        raise KeyboardInterrupt
    assert contents(model) == before
    assert model[1].weight is model[0].weight
    model(tokens).sum().backward()
    assert model[1].bias.grad.tolist() == [2] * 9


def test_the_weights_leave_the_processs_memory():
    model, process = torch.nn.Linear(4096, 8192, bias=False), psutil.Process()
    loaded = process.memory_info().rss
    with offloaded(SimpleNamespace(model=model)):
        assert loaded - process.memory_info().rss > 0.9 * model.weight.nbytes


def test_small_weights_between_other_data_leave_it_too():
    layers, kept = zip(*((torch.nn.Linear(128, 192, bias=False), torch.ones(999)) for _ in range(1000)), strict=True)
    model, process = torch.nn.Sequential(*layers), psutil.Process()
    loaded = process.memory_info().rss
    with offloaded(SimpleNamespace(model=model)):
        assert loaded - process.memory_info().rss > 0.7 * len(kept) * layers[0].weight.nbytes


def test_a_full_disk_is_not_written_to(monkeypatch, caplog):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    model = assorted()
    before = contents(model)
    with offloaded(SimpleNamespace(model=model)):
        assert "waits in main memory" in caplog.text
    assert contents(model) == before
