"""The CPU kernel and the tiles give each row of a step what it would get from its own sequence alone."""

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

from lm_eval_ext.models.engine import cpu, tiles, tree
from lm_eval_ext.models.engine.attention import NO_WINDOW, Variant
from lm_eval_ext.models.engine.job import Job, Run
from lm_eval_ext.models.engine.packing import pack
from lm_eval_ext.models.engine.pool import Layer, Pool
from lm_eval_ext.models.engine.prompt import Prompt

PLAIN = Variant(0.2, NO_WINDOW, None)
# By type, the widths of keys and values, and the error that its rounding allows.
KINDS = {"float32": (16, 48, 2e-5), "bfloat16": (64, 32, 4e-2), "float16": (16, 16, 5e-3)}
on_x86_linux = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no kernel")
ways = pytest.mark.parametrize("way", [pytest.param("kernel", marks=on_x86_linux), "tiles"])


def run_over(slots, count):
    job = Job(Prompt([1] * len(slots)), 0)
    job.slots = np.asarray(slots, np.int64)
    return Run(job, len(slots) - count, job.tokens[-count:], 0)


@st.composite
def steps(draw):
    """Each run goes on from some part of an earlier one, in slots that are scattered over the pool."""
    free = np.random.default_rng(draw(st.integers(0, 9))).permutation(np.arange(1, 2048)).tolist()
    runs = []
    for _ in range(draw(st.integers(1, 12))):
        parent = draw(st.sampled_from(runs)).slots.tolist() if runs else []
        kept = draw(st.sampled_from([len(parent), draw(st.integers(0, len(parent)))]))
        own = draw(st.sampled_from([1, 2, 7, 33, 150]))
        runs.append(run_over(parent[:kept] + [free.pop() for _ in range(own)], draw(st.integers(1, own))))
    return tree.walk(runs)


def filled_pool(runs, heads, kind, variant):
    """Slots that no run holds are NaN, so that reading one shows."""
    pool = Pool([Layer(heads, *KINDS[kind][:2], getattr(torch, kind), variant)], torch.device("cpu"))
    pool.resize(2048)
    held = np.concatenate([[0], *(run.slots for run in runs)])
    torch.manual_seed(0)
    for stored in (*pool.keys, *pool.values):
        stored.fill_(torch.nan)[held] = torch.randn(len(held), stored.shape[1]).to(stored)
    return pool


def attend(way, pool, runs, group=2, padding=0):
    layer, row = pool.layers[0], pack(runs)
    query = torch.randn(len(row.tokens) + padding, layer.heads * group, layer.key_width).to(layer.dtype)
    grown = tree.grow(runs, row.positions, len(query))
    call = partial(cpu.attention_kernel(pool), grown) if way == "kernel" else tiles.Tiles(pool, runs, grown)
    return query, call(0, query)


def alone(pool, run, query):
    layer = pool.layers[0]
    keys, values = (
        stored[0][run.slots].double().view(run.end, layer.heads, -1).repeat_interleave(query.shape[1] // layer.heads, 1)
        for stored in (pool.keys, pool.values)
    )
    scores = torch.einsum("rhw,lhw->hrl", query.double(), keys) * layer.variant.scale
    if cap := layer.variant.softcap:
        scores = (scores / cap).tanh() * cap
    distance = torch.arange(run.start, run.end)[:, None] - torch.arange(run.end)
    scores[:, (distance < 0) | (distance >= layer.variant.window)] = -torch.inf
    return torch.einsum("hrl,lhw->rhw", scores.softmax(-1), values)


def expected(pool, runs, query):
    parts = query.split([*(sizes := [len(run.tokens) for run in runs]), len(query) - sum(sizes)])
    return torch.cat([alone(pool, run, part) for run, part in zip(runs, parts, strict=False)])


@ways
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40, deadline=None)
@given(
    runs=steps(),
    heads=st.integers(1, 3),
    group=st.sampled_from([1, 2, 3, 7, 20]),
    window=st.sampled_from([NO_WINDOW, 1, 5, 40]),
    softcap=st.sampled_from([None, 2.0, 50.0]),
    padding=st.integers(0, 7),
    threads=st.integers(1, 3),
)
def test_each_row_attends_to_its_own_sequence(way, kind, runs, heads, group, window, softcap, padding, threads):
    pool, before = filled_pool(runs, heads, kind, Variant(0.2, window, softcap)), torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "ROWS", 64)
        patch.setattr(tiles, "CPU_AREA", 20_000)
        torch.set_num_threads(threads)
        try:
            query, found = attend(way, pool, runs, group, padding)
        finally:
            torch.set_num_threads(before)
    wanted = expected(pool, runs, query)
    assert found.dtype == query.dtype and found.isfinite().all()
    assert (found[: len(wanted)] - wanted).abs().max() < KINDS[kind][2]


@ways
@pytest.mark.parametrize("scale", [1e-6, 300.0])
def test_tiny_and_huge_scores_neither_vanish_nor_overflow(way, scale):
    runs = [run_over(range(1, 100), 99)]
    pool = filled_pool(runs, 1, "float32", Variant(scale, NO_WINDOW, None))
    query, found = attend(way, pool, runs)
    assert (found - expected(pool, runs, query)).abs().max() < 5e-3


@ways
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("part", ["keys", "values"])
def test_a_request_that_overflowed_shows_it_and_spoils_no_stranger(way, kind, part):
    runs = tree.walk([run_over(range(first, first + 9), 1) for first in (1, 11, 21)])
    pool = filled_pool(runs, 1, kind, PLAIN)
    getattr(pool, part)[0][runs[1].slots[3]] = torch.nan
    _, found = attend(way, pool, runs)
    assert found[1].isnan().all() and found[[0, 2]].isfinite().all()


def test_replies_behind_a_long_prefix_copy_it_once_and_strangers_copy_only_their_own(monkeypatch):
    family = [run_over([*range(1, 501), 600 + reply], 1) for reply in range(12)]
    runs = tree.walk([*family, run_over(range(700, 732), 1), run_over(range(800, 832), 1)])
    pool, shapes = filled_pool(runs, 1, "float32", PLAIN), []
    monkeypatch.setattr(pool, "read", lambda at, slots: shapes.append(slots.shape) or Pool.read(pool, at, slots))
    monkeypatch.setattr(tiles, "CPU_AREA", 15_000)
    attend("tiles", pool, runs)
    assert sorted(shapes) == [(1, 512), (2, 32)]


@pytest.mark.parametrize(("width", "dtype"), [(12, torch.float32), (64, torch.float64)])
def test_a_layer_that_the_kernel_cannot_read_is_left_to_the_tiles(width, dtype):
    assert cpu.attention_kernel(Pool([Layer(1, width, width, dtype, PLAIN)], torch.device("cpu"))) is None


@on_x86_linux
def test_the_kernel_is_right_without_avx512_and_without_a_folder_for_its_cache():
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c"}
    older["NUMBA_CACHE_LOCATOR_CLASSES"] = "ZipCacheLocator"
    command = [sys.executable, "-m", "pytest", __file__, "-k", "own_sequence and bfloat16-kernel"]
    older["PYTEST_ADDOPTS"] = "-p no:huggingface_hub"  # As in scripts/test-oldest.
    done = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@on_x86_linux
def test_without_numba_the_tiles_take_over(monkeypatch, caplog):
    monkeypatch.delattr(cpu, "launch", raising=False)
    monkeypatch.delitem(sys.modules, f"{cpu.__name__}.launch", raising=False)
    monkeypatch.setitem(sys.modules, "numba", None)
    assert cpu.attention_kernel(filled_pool([], 1, "float32", PLAIN)) is None
    assert "numba does not load" in caplog.text


@on_x86_linux
def test_a_damaged_or_outdated_cache_is_never_run(monkeypatch, tmp_path):
    from lm_eval_ext.models.engine.cpu import launch

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(launch, "_compiled", cache(launch._compiled.__wrapped__))
    runs = [run_over(range(1, 10), 9)]
    pool = filled_pool(runs, 1, "float32", PLAIN)
    attend("kernel", pool, runs)
    (cached,) = tmp_path.rglob("*.nbc")
    cached.write_bytes(b"")
    launch._compiled.cache_clear()
    query, found = attend("kernel", pool, runs)
    assert (found - expected(pool, runs, query)).abs().max() < 1e-5

    monkeypatch.setattr(launch, "inspect", SimpleNamespace(getsource=lambda module: "a later version"))
    launch._compiled.cache_clear()
    attend("kernel", pool, runs)
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
