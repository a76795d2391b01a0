"""The static layout's graphs are few, and a failure of the card's acceleration leaves the engine on."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from lm_eval_ext.cli.doctor import model as doctor
from lm_eval_ext.models.engine import cuda, self_check
from lm_eval_ext.models.engine.acceleration import Acceleration, compiler
from lm_eval_ext.models.engine.attention import block_plan, block_sparse
from lm_eval_ext.models.engine_lm import EngineLM
from support.engine_models import engine_lm, generate, random_model, reference_lm

PROMPTS = ["abc" * 9, "abc" * 9 + "d", "ba"]


def accelerated(model, acceleration):
    kind = type("Accelerated", (EngineLM,), {"acceleration": lambda self: acceleration})
    return engine_lm(model, kind, layout="static")


@pytest.mark.parametrize("shape", ["llama", "mixtral"])
def test_graphs_follow_the_shapes_and_not_the_layers_steps_or_experts(shape, monkeypatch):
    layer_graphs, attention_graphs, row_counts, pair_shapes = [], [], set(), set()

    def count(graph, inputs):
        (attention_graphs if "scatter_reduce" in graph.code else layer_graphs).append(graph)
        return graph.forward

    def noted(*arguments, plan=block_plan.plan):
        row_counts.add(len(arguments[0].positions))
        pair_shapes.update(batch.rows.shape for batch in plan(*arguments))
        return plan(*arguments)

    monkeypatch.setattr(block_plan, "plan", noted)
    monkeypatch.setattr(self_check, "LONG_STEP", 16)
    torch.compiler.reset()
    model = random_model(shape, num_hidden_layers=4)
    lm = accelerated(model, Acceleration(compiler(count)))
    engine = lm.ensure_engine()
    engine.limits, at_start = replace(engine.limits, max_tokens=16), len(layer_graphs)
    assert generate(lm, PROMPTS) == generate(reference_lm(model), PROMPTS)
    assert engine.layout.acceleration.compile and lm.stats.steps > 4
    assert 0 < len(layer_graphs) == at_start <= 5 * len(row_counts)
    assert len(attention_graphs) == len(pair_shapes)


def test_the_docs_state_the_most_graphs_of_attention():
    row_counts = {block_sparse.padded_rows(rows) for rows in range(1, 2049)}
    sizes = sum(len(block_plan.batch_sizes(shape, 1 << 22)) for shape in block_plan.PAIR_SHAPES)
    assert len(row_counts) * sizes == 120


@pytest.mark.parametrize("part", ["compile", "capture"])
def test_a_failure_at_a_later_shape_drops_that_part_and_keeps_the_engine(part, caplog):
    is_broken = False

    def wrap(function):
        def run(*args, **kwargs):
            result = function(*args, **kwargs)
            if is_broken:
                raise RuntimeError("no graph for this shape")
            return result

        return run

    model = random_model()
    lm = accelerated(model, Acceleration(**{part: wrap}))
    lm.ensure_engine()
    is_broken = True
    assert generate(lm, PROMPTS) == generate(reference_lm(model), PROMPTS)
    assert lm.use_engine and caplog.text.count("no graph for this shape") == 1


class RecordedGraph(TorchDispatchMode):
    """Stands for a CUDA graph: it replays the operations that it saw, on the tensors that they had."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self):
        RecordedGraph.replays += 1
        for operation, args, kwargs, result in self.calls:
            again = operation(*args, **kwargs)
            if torch.is_tensor(result) and result.data_ptr() != again.data_ptr():
                result.copy_(again)


@pytest.fixture
def capturing_lm(monkeypatch):
    for name in ("graph_pool_handle", "device", "stream", "current_stream", "Stream"):
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, pool, stream: graph)
    return accelerated(random_model(), Acceleration(capture=cuda.CapturedSteps))


def test_captured_decode_steps_are_replayed_on_each_steps_own_inputs(capturing_lm):
    engine, before = capturing_lm.ensure_engine(), RecordedGraph.replays
    assert generate(capturing_lm, PROMPTS) == generate(reference_lm(capturing_lm.model), PROMPTS)
    assert RecordedGraph.replays - before > 2 and not engine.layout.dropped


def test_all_steps_are_captured_on_one_stream_so_that_they_share_memory(capturing_lm, monkeypatch):
    streams = []
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, pool, stream: streams.append(stream) or graph)
    captured = cuda.CapturedSteps(lambda tokens, plans: tokens + 1)
    for rows in [16, 24] * 5:
        captured(torch.zeros(rows), [])
    assert len(streams) == 2 and streams[0] is streams[1]


def test_the_self_check_drops_graphs_that_replay_stale_logits(capturing_lm, monkeypatch):
    monkeypatch.setattr(RecordedGraph, "replay", lambda self: None)
    assert generate(capturing_lm, PROMPTS) == generate(reference_lm(capturing_lm.model), PROMPTS)
    assert capturing_lm.ensure_engine().layout.dropped == ["captured steps"]


def test_a_step_reads_from_the_device_once_and_reads_no_logits():
    reads = []

    class Reads(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("cpu", "item", "tolist", "__bool__", "__int__") and args[0].is_floating_point():
                reads.append(args[0].numel())
            return function(*args, **kwargs or {})

    lm = engine_lm(random_model(), layout="static")
    lm.ensure_engine()
    with Reads():
        generate(lm, PROMPTS, temperature=1.0, top_p=0.9, repetition_penalty=1.1, grammar="start: /[a-z]{9}/")
    assert len(reads) == lm.stats.steps and max(reads) < 257


@pytest.mark.parametrize(("broken_rows", "verdict"), [(None, "ok 7 sizes of step"), (48, "in steps of 48 rows")])
def test_doctor_checks_each_size_of_step_and_prints_the_speed(wide_model, monkeypatch, broken_rows, verdict):
    def attend(self, index, query, attend=block_sparse.BlockSparseAttention.__call__):
        return attend(self, index, query) * (2 if len(query) == broken_rows else 1)

    monkeypatch.setattr(block_sparse.BlockSparseAttention, "__call__", attend)
    findings = doctor.check({"pretrained": wide_model, "layout": "static", "max_length": 128, "fp8": False})
    report = "\n".join(f"{finding.level} {finding.text}" for finding in findings)
    assert verdict in report and "tokens/s" in report
