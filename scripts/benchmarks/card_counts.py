"""Counts a card's work without a card: the real engine runs a Llama 3.1 8B shape on the meta device."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.card_workloads import END, VOCABULARY, Dialogue
from lm_eval_ext.models.distributed.ranks import Ranks
from lm_eval_ext.models.engine import memory
from lm_eval_ext.models.engine.acceleration import MAX_CAPTURED_STEPS, Acceleration
from lm_eval_ext.models.engine.attention import block_plan, block_sparse
from lm_eval_ext.models.engine.core import Engine
from lm_eval_ext.models.engine.decoding.config import DecodingConfig
from lm_eval_ext.models.engine.decoding.generation import GenerationSequence, choose_next_tokens
from lm_eval_ext.models.engine.decoding.speculative import NgramProposer
from lm_eval_ext.models.engine.decoding.stop_strings import StopStrings
from lm_eval_ext.models.engine.prefix_cache import common_prefix_length
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.engine.sequence import Chunk
from lm_eval_ext.models.engine.static_layout import row_bucket
from lm_eval_ext.models.engine.step import PlannedStep

META = torch.device("meta")
LLAMA_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
}


def llama_config(**sizes: Any) -> Any:
    return transformers.LlamaConfig(**LLAMA_8B | sizes, vocab_size=VOCABULARY, bos_token_id=None, eos_token_id=END)


def word_tokenizer() -> Any:
    """Returns a tokenizer that writes token 7 as `t7`."""
    backend = Tokenizer(models.WordLevel({f"t{token}": token for token in range(VOCABULARY)}, f"t{END}"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    end = transformers.AddedToken(f"t{END}", single_word=True, special=True)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=end)


class Simulation:
    """Makes engines for a card with `card_bytes` of memory, and requests for them."""

    def __init__(self, card_bytes: int) -> None:
        with META:
            self._model = transformers.LlamaForCausalLM(llama_config()).bfloat16().eval()
        self._card_bytes, self._stops = card_bytes, StopStrings(word_tokenizer(), [f"<t{END}>"])
        # transformers checks the values of a request's settings, which the meta device does not have.
        self._host_model = transformers.LlamaForCausalLM(llama_config(**dict.fromkeys(LLAMA_8B, 2) | {"head_dim": 2}))

    def count_waits(self) -> dict[str, str]:
        """Runs the model and the sampler for a few steps of 256 requests, and counts what reaches the host."""
        engine, settings = self._engine(), {"do_sample": True, "top_p": 0.9, "repetition_penalty": 1.05}
        config, proposer = DecodingConfig.resolve(self._host_model, settings), NgramProposer()
        prompts = (TokenPrompt([1, 2, 3, token]) for token in range(1, 257))
        seqs = [GenerationSequence(prompt, 3, config, self._stops, 0, proposer) for prompt in prompts]
        with _CopiesToHost() as copies:
            engine.run(seqs, choose_next_tokens, lambda finished: None)
        return {
            "Tokens in the KV cache": f"{engine._kv_cache.size:,}",
            "Waits for the card in a step": f"{copies.count / engine.stats.steps:g}",
            "Bytes to the host in a step": f"{copies.bytes // engine.stats.steps:,}",
        }

    def count_work(self, dialogues: list[Dialogue]) -> dict[str, str]:
        """Runs all of the host's work. The forward pass is left out, and replies are random tokens of given lengths."""
        engine, random = self._engine(), np.random.default_rng(1)
        config, proposer = DecodingConfig.resolve(self._host_model, {"do_sample": False}), NgramProposer()
        turns: dict[Any, Dialogue] = {}
        keys: list[bytes] = []

        def next_turn(history: np.ndarray, rest: Dialogue) -> GenerationSequence:
            prompt = TokenPrompt(np.concatenate([history, rest[0].tokens]))
            turns[seq := GenerationSequence(prompt, rest[0].max_new_tokens, config, self._stops, 0, proposer)] = rest
            return seq

        def scripted(chunks: list[Chunk], logits: torch.Tensor) -> tuple[torch.Tensor, Callable[[np.ndarray], None]]:
            tokens = random.integers(END + 1, VOCABULARY, len(logits))
            ends = [
                it.seq in turns and it.end - it.seq.prompt_length >= turns[it.seq][0].reply_length - 1 for it in chunks
            ]
            tokens[np.flatnonzero(np.repeat(ends, [chunk.num_logits for chunk in chunks]))] = END
            return torch.from_numpy(tokens), choose_next_tokens(chunks, logits)[1]

        def on_finished(finished: list[GenerationSequence]) -> list[GenerationSequence]:
            rests = [(seq, turns.pop(seq)[1:]) for seq in finished]
            keys.extend(seq.key for seq, rest in rests if not rest)
            return [next_turn(seq.tokens, rest) for seq, rest in rests if rest]

        counter = _StepCounter(engine)
        with mock.patch.object(engine, "_plan", counter.plan), mock.patch.object(block_plan, "plan", counter.pairs):
            engine.run([next_turn(np.empty(0, np.int32), dialogue) for dialogue in dialogues], scripted, on_finished)
        # The last token of a reply is never computed.
        distinct = sum(len(key) // 8 - 1 for key in keys) - sum(
            common_prefix_length(*it) for it in pairwise(sorted(keys))
        )
        return {"Distinct tokens": f"{distinct:,}"} | counter.summary(distinct)

    def _engine(self) -> Engine:
        with mock.patch.object(memory, "total_memory", return_value=self._card_bytes):
            return Engine(self._model, META, Ranks(), Acceleration())


class _CopiesToHost(TorchDispatchMode):
    """Answers each copy from the meta device to the host. Any other way of reading a value fails on that device."""

    count = bytes = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operation is torch.ops.aten._to_copy.default and args[0].is_meta and str(kwargs.get("device")) == "cpu":
            self.count, self.bytes = self.count + 1, self.bytes + args[0].nbytes
            return (torch.arange(len(args[0])) >= len(args[0]) // 2).float()  # No logit is NaN, and each token is 1.
        return operation(*args, **kwargs)


class _StepCounter:
    """Stands between the engine and its layout, and notes the shapes and the host's time of each step."""

    def __init__(self, engine: Engine) -> None:
        self._plan, self._pairs = engine._plan, block_plan.plan
        self._sums: Counter[str] = Counter()
        self._planned: tuple[Any, list[block_plan.PairBatch]]
        self._graphs: set[tuple[int, ...]] = set()
        self._decode_shapes: list[Any] = []
        self._fetch_ratios: list[float] = []
        # For each step: its requests, the host's time since the last step began, and the part after that step's end.
        self._times: list[tuple[int, float, float]] = []
        self._launched = self._waited = time.thread_time()

    def pairs(self, tree: Any, *arguments: Any) -> list[block_plan.PairBatch]:
        self._planned = tree, self._pairs(tree, *arguments)
        return self._planned[1]

    def plan(self, chunks: list[Chunk]) -> PlannedStep | None:
        step = self._plan(chunks)
        if self._waited < self._launched:  # The engine waits for the card once it has tried to plan ahead.
            self._waited = time.thread_time()
        if step is None:
            return None
        planned = self._planned

        def forward(tokens: np.ndarray) -> torch.Tensor:
            torch.from_numpy(tokens).to(META)
            now = time.thread_time()
            self._times.append((len(chunks), now - self._launched, now - self._waited))
            logits = torch.zeros(row_bucket(sum(chunk.num_logits for chunk in chunks)), 1)
            self._count(chunks, len(logits), *planned)
            self._launched = time.thread_time()
            return logits

        return replace(step, forward=forward)

    def _count(self, chunks: list[Chunk], num_logits: int, tree: Any, batches: list[block_plan.PairBatch]) -> None:
        rows, padded = sum(len(chunk.tokens) for chunk in chunks), len(tree.positions)
        self._sums.update(rows=rows, padded=padded, used=int(tree.positions[:rows].sum()) + rows)
        self._sums.update(scores=sum(batch.rows.size * batch.keys.shape[2] for batch in batches))
        self._graphs |= {(block_sparse.padded_rows(padded), *batch.rows.shape) for batch in batches} | {(padded,)}
        if all(chunk.start >= chunk.seq.prompt_length for chunk in chunks):
            fetched, distinct = sum(batch.keys[0].size for batch in batches), len(tree.slots) - 1
            self._sums.update(fetched=fetched, distinct=distinct)
            self._decode_shapes.append((padded, num_logits, *(batch.rows.shape for batch in batches)))
            if len(chunks) >= 64:
                self._fetch_ratios.append(fetched / distinct)

    def summary(self, distinct_tokens: int) -> dict[str, str]:
        sums, (requests, total, exposed) = self._sums, np.array(self._times[1:]).T
        near = np.argsort(abs(requests - 256))[:20]
        shapes = self._decode_shapes
        replayed = sum(shape in shapes[max(at - MAX_CAPTURED_STEPS, 0) : at] for at, shape in enumerate(shapes))
        row_shapes = sum(len(graph) == 1 for graph in self._graphs)
        return {
            "Computed over distinct tokens": f"{sums['rows'] / distinct_tokens:.2f}",
            "Steps": f"{len(self._times):,}",
            "Most requests in a step": f"{requests.max():,.0f}",
            "Attention scores that are used": f"{sums['used'] / sums['scores']:.0%}",
            "Rows that are padding": f"{1 - sums['rows'] / sums['padded']:.0%}",
            "Fetched over distinct keys, all decode steps": f"{sums['fetched'] / (sums['distinct'] or np.nan):.2f}",
            "The same, worst step of 64 requests or more": f"{max(self._fetch_ratios, default=np.nan):.2f}",
            "Decode steps with a recent step's shape": f"{replayed} of {len(shapes)}",
            "Row buckets and attention graphs met": f"{row_shapes} and {len(self._graphs) - row_shapes}",
            "Host ms a step near 256 requests": f"{total[near].mean() * 1e3:.1f}",
            "Of those, not overlapped": f"{exposed[near].mean() * 1e3:.2f}",
        }
