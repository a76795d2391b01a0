"""Scores a reply by the cosine similarity of sentence embeddings, which are mean-pooled from a BERT encoder."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_ext.metrics.lists import gold_list
from lm_eval_ext.sources.hub import HubModel, model_folder

if TYPE_CHECKING:
    import numpy as np

_FILES = ("config.json", "sentence_bert_config.json", "model.safetensors", "tokenizer.json")
ENGLISH = HubModel("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", _FILES)
MULTILINGUAL = HubModel(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "e8f8c211226b894fcb81acc59f3b34ba3efd5f42", _FILES
)
BATCH_TOKENS = 2048


@cache
def _load_encoder(folder: Path) -> tuple[Any, Any]:
    """Returns the tokenizer and the encoder that are stored in `folder`."""
    import json

    import torch
    from safetensors.torch import load_file
    from tokenizers import Tokenizer
    from transformers import BertConfig, BertModel

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(json.loads((folder / "sentence_bert_config.json").read_bytes())["max_seq_length"])
    # `from_pretrained` is avoided, because under a launcher it may shard the model and wait for the other ranks.
    with torch.device("meta"):
        model = BertModel(BertConfig.from_json_file(folder / "config.json"), add_pooling_layer=False)
    model.load_state_dict(load_file(folder / "model.safetensors"), strict=False, assign=True)
    return tokenizer, model.eval()


def embed(texts: Sequence[str], folder: Path) -> "np.ndarray":
    """Returns a unit vector for each text, computed on the CPU in float32 by the encoder in `folder`."""
    import torch

    tokenizer, model = _load_encoder(folder)
    distinct = list(dict.fromkeys(texts))
    encoded = tokenizer.encode_batch([text.strip().encode(errors="replace").decode() for text in distinct])
    order = sorted(range(len(distinct)), key=lambda index: -len(encoded[index]))
    vectors = torch.zeros(len(distinct), model.config.hidden_size)
    start = 0
    while start < len(order):
        batch = order[start : start + max(BATCH_TOKENS // len(encoded[order[start]]), 1)]
        start += len(batch)
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(encoded[index].ids) for index in batch], batch_first=True)
        positions = torch.arange(ids.shape[1]).expand_as(ids)
        mask = positions < torch.tensor([len(encoded[index]) for index in batch])[:, None]
        with torch.no_grad():
            hidden = model(ids, attention_mask=mask, token_type_ids=torch.zeros_like(ids), position_ids=positions)[0]
        vectors[batch] = torch.nn.functional.normalize((hidden * mask[..., None]).sum(1))
    index_of = {text: index for index, text in enumerate(distinct)}
    return vectors.numpy()[[index_of[text] for text in texts]]


def similarities(replies: Sequence[str], golds: Sequence[Sequence[str]], folder: Path) -> list[float]:
    """Returns each reply's mean cosine similarity to its gold texts."""
    vectors = embed([*replies, *(text for gold in golds for text in gold)], folder)
    scores, start = [], len(replies)
    for index, gold in enumerate(golds):
        scores.append(float((vectors[start : start + len(gold)] @ vectors[index]).mean()))
        start += len(gold)
    return scores


def similarity_metric(references: Sequence[Any], predictions: Sequence[str], multilingual: bool = False) -> float:
    """Returns the similarity, clipped to lie from 0 to 1. lm-eval calls this as the metric `embedding_similarity`."""
    target = str(references[0])
    gold = gold_list(target) if re.fullmatch(r"""\[["'].*["']\]""", target) else [target]
    (cosine,) = similarities(predictions[:1], [gold], _encoder_folder(multilingual))
    return min(max(cosine, 0.0), 1.0)


@cache
def _encoder_folder(multilingual: bool) -> Path:
    return model_folder(MULTILINGUAL if multilingual else ENGLISH)
