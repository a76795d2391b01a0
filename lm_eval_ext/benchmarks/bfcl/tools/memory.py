"""Loads upstream's three memory classes. The vector one runs on the pack's embedder, without faiss."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from lm_eval_ext.benchmarks.bfcl.tools.simulators import MODULES, load_module
from lm_eval_ext.metrics.embedding import ENGLISH, embed
from lm_eval_ext.sources.hub import model_folder


class VectorIndex:
    """Replaces the faiss index of the vector memory, with exact search by inner product."""

    def __init__(self, _: Any = None) -> None:
        self.vectors: dict[int, np.ndarray] = {}

    def add_with_ids(self, vectors: np.ndarray, ids: np.ndarray) -> None:
        self.vectors.update(zip(ids.tolist(), vectors, strict=True))

    def remove_ids(self, ids: np.ndarray) -> None:
        for key in ids.tolist():
            self.vectors.pop(key, None)

    def reset(self) -> None:
        self.vectors.clear()

    def search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        if count < 1:
            raise ValueError("top_k must be at least 1")
        scores = np.stack(list(self.vectors.values())) @ queries[0]
        best = np.argsort(-scores, kind="stable")[:count]
        return scores[None, best], np.array(list(self.vectors))[None, best]


def memory_class(wheel: Path, name: str, data_folder: Path) -> type:
    stand_ins = {}
    if name == "MemoryAPI_vector":
        folder = model_folder(ENGLISH, data_folder)
        encoder = SimpleNamespace(
            encode=lambda texts, **_: embed(texts, folder), get_sentence_embedding_dimension=lambda: None
        )
        stand_ins = {
            "sentence_transformers": SimpleNamespace(SentenceTransformer=lambda *_, **__: encoder),
            "faiss": SimpleNamespace(IndexFlatIP=lambda _: None, IndexIDMap=VectorIndex),
        }
    return getattr(load_module(wheel, MODULES[name], stand_ins), name)
