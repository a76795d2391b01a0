"""The CPU kernel and block-sparse attention give each row of a step what it would get from its own sequence alone."""

import os
import platform
import subprocess
import sys
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_ext.models.engine import cpu, cuda
from lm_eval_ext.models.engine.attention import block_plan, block_sparse, prefix_tree
from lm_eval_ext.models.engine.attention.interface import AttentionVariant, Reach
from lm_eval_ext.models.engine.kv_cache import KVCache, LayerSpec
from lm_eval_ext.models.engine.model_runner import pack
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.engine.sequence import Chunk, Sequence

PLAIN = AttentionVariant(0.2, Reach(), None)
# By type, the widths of keys and values, and the error that its rounding allows.
KINDS = {"float32": (16, 48, 2e-5), "bfloat16": (64, 32, 4e-2), "float16": (16, 16, 5e-3)}
on_x86_linux = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no kernel")
ways = pytest.mark.parametrize("way", [pytest.param("kernel", marks=on_x86_linux), "blocks"])


def chunk_over(slots, count):
    seq = Sequence(TokenPrompt([1] * len(slots)), 0)
    seq.slots = np.asarray(slots, np.int64)
    return Chunk(seq, len(slots) - count, seq.tokens[-count:], 0)


@st.composite
def steps(draw):
    """Each chunk continues some part of an earlier one, in slots that are scattered over the KV cache."""
    free = np.random.default_rng(draw(st.integers(0, 9))).permutation(np.arange(1, 4096)).tolist()
    chunks = []
    for _ in range(draw(st.integers(1, 12))):
        parent = draw(st.sampled_from(chunks)).slots.tolist() if chunks else []
        kept = draw(st.sampled_from([len(parent), draw(st.integers(0, len(parent)))]))
        own = draw(st.sampled_from([1, 2, 7, 33, 300]))
        chunks.append(chunk_over(parent[:kept] + [free.pop() for _ in range(own)], draw(st.integers(1, own))))
    return prefix_tree.sort_depth_first(chunks)


def filled_cache(chunks, heads, kind, variant):
    """Slots that no chunk uses are NaN, so that reading one shows."""
    kv_cache = KVCache([LayerSpec(heads, *KINDS[kind][:2], getattr(torch, kind), variant)], torch.device("cpu"))
    kv_cache.resize(4096)
    held = np.concatenate([[0], *(chunk.slots for chunk in chunks)])
    torch.manual_seed(0)
    for stored in (*kv_cache.keys, *kv_cache.values):
        stored.fill_(torch.nan)[held] = torch.randn(len(held), stored.shape[1]).to(stored)
    return kv_cache


def attend(way, kv_cache, chunks, group=2, padding=0):
    layer, batch = kv_cache.layers[0], pack(chunks, lambda count: count + padding)
    query = torch.randn(len(batch.tokens), layer.heads * group, layer.key_width).to(layer.dtype)
    tree = prefix_tree.build(chunks, batch.positions)
    if way == "kernel":
        return query, cpu.attention_kernel(kv_cache)(tree, 0, query)
    add = partial(block_sparse.add_pairs, cuda.flex_kernel if way == "flex" else block_sparse.matmul_kernel)
    plans = block_sparse.plan(kv_cache, tree, 1 << 14)
    return query, block_sparse.BlockSparseAttention(kv_cache, torch.from_numpy(batch.positions), plans, add)(0, query)


def alone(kv_cache, chunk, query):
    layer = kv_cache.layers[0]
    keys, values = (
        stored[0][chunk.slots]
        .double()
        .view(chunk.end, layer.heads, -1)
        .repeat_interleave(query.shape[1] // layer.heads, 1)
        for stored in (kv_cache.keys, kv_cache.values)
    )
    scores = torch.einsum("rhw,lhw->hrl", query.double(), keys) * layer.variant.scale
    if cap := layer.variant.softcap:
        scores = (scores / cap).tanh() * cap
    distance = torch.arange(chunk.start, chunk.end)[:, None] - torch.arange(chunk.end)
    chunk_ids = torch.arange(chunk.end) // layer.variant.reach.chunk
    is_other_chunk = chunk_ids[chunk.start :, None] != chunk_ids
    scores[:, (distance < 0) | (distance >= layer.variant.reach.window) | is_other_chunk] = -torch.inf
    sinks = torch.full((len(scores),), -torch.inf) if layer.variant.sinks is None else layer.variant.sinks
    weights = torch.cat([scores, sinks[:, None, None].expand(-1, scores.shape[1], 1)], -1).softmax(-1)
    return torch.einsum("hrl,lhw->rhw", weights[..., :-1], values)


def expected(kv_cache, chunks, query):
    parts = query.split([*(sizes := [len(chunk.tokens) for chunk in chunks]), len(query) - sum(sizes)])
    return torch.cat([alone(kv_cache, chunk, part) for chunk, part in zip(chunks, parts, strict=False)])


@ways
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40, deadline=None)
@given(
    chunks=steps(),
    heads=st.integers(1, 3),
    group=st.sampled_from([1, 2, 3, 7, 20]),
    reach=st.sampled_from([Reach(), Reach(1), Reach(5), Reach(40), Reach(chunk=6), Reach(chunk=100)]),
    has_sinks=st.booleans(),
    softcap=st.sampled_from([None, 2.0, 50.0]),
    padding=st.integers(0, 7),
    threads=st.integers(1, 3),
)
def test_each_row_attends_to_its_own_sequence(
    way, kind, chunks, heads, group, reach, has_sinks, softcap, padding, threads
):
    kv_cache, before = (
        filled_cache(
            chunks,
            heads,
            kind,
            AttentionVariant(0.2, reach, softcap, torch.linspace(-3, 5, heads * group) if has_sinks else None),
        ),
        torch.get_num_threads(),
    )
    torch.set_num_threads(threads)
    try:
        query, found = attend(way, kv_cache, chunks, group, padding)
    finally:
        torch.set_num_threads(before)
    wanted = expected(kv_cache, chunks, query)
    assert found.dtype == query.dtype and found.isfinite().all()
    assert (found[: len(wanted)] - wanted).abs().max() < KINDS[kind][2]


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.skipif(not hasattr(cuda.flex, "AuxRequest"), reason="torch is older than 2.9")
def test_flex_attention_gives_the_same():
    chunks = prefix_tree.sort_depth_first([chunk_over(range(1, 41), 40), chunk_over([*range(1, 30), 50], 1)])
    kv_cache = filled_cache(chunks, 2, "float32", AttentionVariant(0.2, Reach(20), 2.0))
    query, found = attend("flex", kv_cache, chunks)
    assert (found - expected(kv_cache, chunks, query)).abs().max() < 2e-5


@ways
@pytest.mark.parametrize("scale", [1e-6, 300.0])
def test_tiny_and_huge_scores_neither_vanish_nor_overflow(way, scale):
    chunks = [chunk_over(range(1, 100), 99)]
    kv_cache = filled_cache(chunks, 1, "float32", AttentionVariant(scale, Reach(), None))
    query, found = attend(way, kv_cache, chunks)
    assert (found - expected(kv_cache, chunks, query)).abs().max() < 5e-3


@ways
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("part", ["keys", "values"])
def test_a_request_that_overflowed_shows_it_and_spoils_no_stranger(way, kind, part):
    chunks = prefix_tree.sort_depth_first([chunk_over(range(first, first + 9), 1) for first in (1, 11, 21)])
    kv_cache = filled_cache(chunks, 1, kind, PLAIN)
    getattr(kv_cache, part)[0][chunks[1].slots[3]] = torch.nan
    _, found = attend(way, kv_cache, chunks)
    assert found[1].isnan().all() and found[[0, 2]].isfinite().all()


def test_a_shared_prefix_is_fetched_once_for_its_replies_and_own_keys_meet_only_their_own_row():
    own = [range(1000 + 64 * reply, 1064 + 64 * reply) for reply in range(32)]
    chunks = prefix_tree.sort_depth_first([chunk_over([*range(1, 513), *slots], 1) for slots in own])
    tree = prefix_tree.build(chunks, pack(chunks, int).positions)
    batches = block_plan.plan(tree, Reach().first_visible(tree.positions), 1 << 20)
    assert [(batch.rows.shape[1], batch.keys[0].size) for batch in batches] == [(32, 512), (1, 32 * 64)]


@pytest.mark.parametrize(("width", "dtype"), [(12, torch.float32), (64, torch.float64)])
def test_a_layer_that_the_kernel_cannot_read_is_left_to_torch(width, dtype):
    assert cpu.attention_kernel(KVCache([LayerSpec(1, width, width, dtype, PLAIN)], torch.device("cpu"))) is None


@on_x86_linux
def test_the_kernel_is_right_without_avx512_and_without_a_folder_for_its_cache():
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c"}
    older["NUMBA_CACHE_LOCATOR_CLASSES"] = "ZipCacheLocator"
    command = [sys.executable, "-m", "pytest", __file__, "-k", "own_sequence and bfloat16-kernel"]
    older["PYTEST_ADDOPTS"] = "-p no:huggingface_hub"  # As in scripts/test-oldest.
    done = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@on_x86_linux
def test_without_numba_torch_takes_over(monkeypatch, caplog):
    monkeypatch.delattr(cpu, "kernels", raising=False)
    monkeypatch.delitem(sys.modules, f"{cpu.__name__}.kernels", raising=False)
    monkeypatch.setitem(sys.modules, "numba", None)
    assert cpu.attention_kernel(filled_cache([], 1, "float32", PLAIN)) is None
    assert "numba does not load" in caplog.text


@on_x86_linux
def test_a_damaged_or_outdated_cache_is_never_run(monkeypatch, tmp_path):
    from lm_eval_ext.models.engine.cpu import kernels

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernels, "_compiled", cache(kernels._compiled.__wrapped__))
    chunks = [chunk_over(range(1, 10), 9)]
    kv_cache = filled_cache(chunks, 1, "float32", PLAIN)
    attend("kernel", kv_cache, chunks)
    (cached,) = tmp_path.rglob("*.nbc")
    cached.write_bytes(b"")
    kernels._compiled.cache_clear()
    query, found = attend("kernel", kv_cache, chunks)
    assert (found - expected(kv_cache, chunks, query)).abs().max() < 1e-5

    monkeypatch.setattr(kernels, "inspect", SimpleNamespace(getsource=lambda module: "a later version"))
    kernels._compiled.cache_clear()
    attend("kernel", kv_cache, chunks)
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
