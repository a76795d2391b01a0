"""A stand-in for Intel's PyTorch bridge, which refuses calls that its documentation rules out.

Tensors stay on the CPU. It shows which calls are made and in what order, and nothing about a card.
"""

import importlib.abc
import importlib.util
import os
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

ROOT = "habana_frameworks"
PACKAGES = {f"{ROOT}{name}" for name in ("", ".torch", ".torch.core", ".torch.hpu", ".torch.distributed")}
HCCL = f"{ROOT}.torch.distributed.hccl"


class Capture(TorchDispatchMode):
    """Notes the memory that a graph would be tied to, and refuses what cannot be replayed."""

    def __init__(self, arguments):
        super().__init__()
        self.own, self.tied = set(addresses(arguments)), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ not in ("_local_scalar_dense", "nonzero"), "a graph reads a value"
        self.tied |= set(addresses((args, kwargs))) - self.own
        result = operation(*args, **(kwargs or {}))
        self.own |= set(addresses(result)) - self.tied
        return result


def addresses(tree):
    return [leaf.untyped_storage().data_ptr() for leaf in tree_leaves(tree) if torch.is_tensor(leaf) and leaf.ndim]


class Bridge(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, monkeypatch):
        self.calls, self.graphs, self.patch = [], [], monkeypatch
        self.cards, self.make, self.memory = 8, "GAUDI2", 96 * 2**30
        self.lazy, self.fused_calls = None, 0
        monkeypatch.setattr(torch.ops.hpu, "sdpa_recomp_fwd", self.sdpa_recomp_fwd, raising=False)
        monkeypatch.setattr(sys, "meta_path", [self, *sys.meta_path])
        self.move = torch.nn.Module.to
        monkeypatch.setattr(torch.nn.Module, "to", lambda *args, **kwargs: self.to(*args, **kwargs))
        monkeypatch.setattr(torch, "compile", self.compile_for_hpu)

    def remove(self):
        for name in (*PACKAGES, HCCL):
            sys.modules.pop(name, None)

    def note(self, call):
        if self.calls[-1:] != [call]:
            self.calls.append(call)

    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_loader(name, self, is_package=True) if name in (*PACKAGES, HCCL) else None

    def exec_module(self, module):
        name = module.__name__.removeprefix(f"{ROOT}.torch")
        if name == "":
            self.lazy = {"0": False, "1": True}[os.environ["PT_HPU_LAZY_MODE"]]
            assert os.environ["EXPERIMENTAL_WEIGHT_SHARING"] == "FALSE"
            assert not self.lazy or os.environ["PT_HPU_ENABLE_LAZY_COLLECTIVES"] == "true"
            self.note("import bridge")
        elif name == ".core":
            for call in (self.hpu_inference_set_env, self.hpu_inference_initialize, self.mark_step):
                setattr(module, call.__name__, call)
            hpu = SimpleNamespace(
                # The compiler looks for these two.
                Stream=type("Stream", (), {}),
                Event=type("Event", (), {}),
                is_available=lambda: self.cards > 0,
                device_count=lambda: self.cards,
                get_device_name=lambda device=None: self.make,
                mem_get_info=lambda device=None: (self.memory, self.memory),
                set_device=lambda index: self.note(f"set_device {index}"),
            )
            self.patch.setattr(torch, "hpu", hpu, raising=False)
        elif name == ".hpu":
            module.wrap_in_hpu_graph = self.wrap_in_hpu_graph
        elif module.__name__ == HCCL:
            self.note("import hccl")

    def to(self, module, *args, **kwargs):
        if not (args and str(args[0]).startswith("hpu")):
            return self.move(module, *args, **kwargs)
        assert self.lazy is not None, "the device does not exist before the bridge is imported"
        assert str(args[0]) in ("hpu", "hpu:0"), "a process holds one card"
        self.note("to hpu")
        return module

    def hpu_inference_set_env(self):
        assert not {"to hpu", "prepare", "convert", "init_inference"} & set(self.calls), "weights are on the card"
        self.note("hpu_inference_set_env")

    def hpu_inference_initialize(self, model, *, mark_scales, mark_non_scales):
        assert (mark_scales, mark_non_scales) == (True, False)
        assert self.calls[-2:] == ["convert", "to hpu"] and "hpu_inference_set_env" in self.calls
        assert isinstance(model, torch.nn.Module)
        self.note("hpu_inference_initialize")

    def mark_step(self):
        assert self.lazy, "mark_step belongs to lazy mode"
        self.note("mark_step")

    def compile_for_hpu(self, function, *, backend, dynamic):
        assert (backend, dynamic, self.lazy) == ("hpu_backend", False, False) and "to hpu" in self.calls
        self.note("compile")
        return function

    def wrap_in_hpu_graph(self, module, *, max_graphs, disable_tensor_cache=False):
        assert self.lazy and "to hpu" in self.calls, "HPU graphs need lazy mode, and the model on the card"
        self.note("wrap_in_hpu_graph")
        forward, captured = module.forward, {}

        def replay(*args, **kwargs):
            key = tuple(leaf.shape if torch.is_tensor(leaf) else leaf for leaf in tree_leaves((args, kwargs)))
            with Capture((args, kwargs)) as capture:
                output = forward(*args, **kwargs)
            if key not in captured:
                assert len(captured) < max_graphs
                captured[key] = capture.tied, output
                self.graphs.append(key)
            tied, buffer = captured[key]
            assert tied == capture.tied, "a graph is replayed on memory that has moved"
            return buffer.copy_(output) if torch.is_tensor(output) else output

        module.forward, module.clear_cache = replay, lambda: self.note("clear_cache")
        return module

    def sdpa_recomp_fwd(self, query, key, value, mask, dropout, scale, is_causal, requires_backward, mode, *padding):
        """The results are those that vllm-gaudi merges: the output, the greatest scores and their sums' inverses."""
        assert (dropout, is_causal, requires_backward, mode, padding) == (0, False, True, "None", (None, "right"))
        assert all(it.is_contiguous() for it in (query, key, value))
        assert mask.shape == (len(query), 1, query.shape[2], key.shape[2]) and mask.dtype == query.dtype
        self.fused_calls += 1
        scores = query.float() @ key.float().mT * scale + mask
        top = scores.amax(-1, keepdim=True)
        return scores.softmax(-1).to(value.dtype) @ value, top, 1 / (scores - top).exp().sum(-1, keepdim=True), None

    def watch_neural_compressor(self):
        """The real library runs, on the CPU. It must first be given what a card would need."""
        from lm_eval_ext.models.fp8 import inc

        inc.import_library("cpu")
        from neural_compressor.torch import quantization

        configure = inc._config

        @contextmanager
        def emulated(settings, mode):
            assert not {"use_qdq", "device_for_scales"} & settings.keys(), "a Gaudi 2 rejects the CPU's keys"
            with configure({**settings, "use_qdq": True, "device_for_scales": "GAUDI3"}, mode) as config:
                yield config

        def watched(name, call):
            return lambda *args: (self.note(name), call(*args))[1]

        self.patch.setattr(inc, "import_library", lambda kind: self.note(f"neural_compressor on {kind}"))
        self.patch.setattr(inc, "_config", emulated)
        for name in ("prepare", "finalize_calibration", "convert"):
            self.patch.setattr(quantization, name, watched(name, getattr(quantization, name)))
