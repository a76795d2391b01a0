"""Chooses the tokens of a reply from each step's logits."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from torch import Tensor

from lm_eval_ext.models.engine.decoding import sampler
from lm_eval_ext.models.engine.decoding.config import DecodingConfig
from lm_eval_ext.models.engine.decoding.grammar import GrammarMatcher
from lm_eval_ext.models.engine.decoding.sampler import SamplingParams, TokenChoice
from lm_eval_ext.models.engine.decoding.speculative import NgramProposer
from lm_eval_ext.models.engine.decoding.stop_strings import StopStrings
from lm_eval_ext.models.engine.model_runner import to_device
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.engine.sequence import Chunk, Sequence
from lm_eval_ext.models.generation_result import GenerationResult, reply_text


class GenerationSequence(Sequence):
    """A sequence that generates a reply. It samples with its own `seed`, so the rest of the batch cannot affect it."""

    def __init__(
        self,
        prompt: TokenPrompt,
        max_new_tokens: int,
        config: DecodingConfig,
        stops: StopStrings,
        seed: int,
        proposer: NgramProposer,
        make_matcher: Callable[[], GrammarMatcher] | None = None,
    ) -> None:
        super().__init__(prompt, len(prompt.tokens) - 1, max_new_tokens)
        self.reply: list[int] = []
        self._stops, self._cut_off = stops, False
        self._config, self._seed, self._proposer, self._make_matcher = config, seed, proposer, make_matcher
        self._matcher: GrammarMatcher | None = None
        self._seen: np.ndarray | None = None  # A bit for each token that occurs in the sequence, if it has a penalty.
        self.is_plain_greedy = config.params == SamplingParams() and not (config.hf_config.do_sample or make_matcher)

    def start(self) -> None:
        if self._make_matcher and not (self._matcher or self.finished):
            self._matcher = self._make_matcher()
            self._extend(self._matcher.advance(None))

    def result(self, lm: Any) -> GenerationResult:
        text = reply_text(lm, self.reply, self._stops.strings)
        cached_tokens = max(self.prompt_length - self.computed_prompt_tokens, 0)
        seconds = time.monotonic() - self.started_at if self.started_at else 0.0
        return GenerationResult(text, self._cut_off, self.prompt_length, cached_tokens, len(self.reply), seconds)

    def propose_draft(self, limit: int, min_acceptance: float) -> np.ndarray:
        return self._proposer.propose(self, min(limit, self.remaining_tokens - 1), min_acceptance)

    def token_choices(self, chunk: Chunk, first_row: int, vocabulary: int) -> Iterator[TokenChoice]:
        """Yields how to choose the sequence's next token, and the token after each of the chunk's draft tokens."""
        length, params = len(self.tokens), self._config.params
        draft = chunk.tokens[len(chunk.tokens) - chunk.num_draft :]
        if params and params.repetition_penalty != 1 and self._seen is None:
            self._seen = _with_bits(np.zeros(-(-vocabulary // 8), np.uint8), self.tokens)
        bitmasks = self._matcher.bitmasks(draft.tolist()) if self._matcher else [None] * (len(draft) + 1)
        for ahead, allowed in enumerate(bitmasks):
            yield TokenChoice(
                first_row + ahead,
                params or SamplingParams(),
                sampler.random_draw(self._seed, len(self.reply) + ahead) if self._config.hf_config.do_sample else None,
                allowed,
                _with_bits(self._seen.copy(), draft[:ahead]) if ahead and self._seen is not None else self._seen,
                None if params else partial(self._process, np.concatenate([self.tokens[:length], draft[:ahead]])),
            )

    def accept_tokens(self, chunk: Chunk, chosen: list[int]) -> None:
        """Appends the next token, and more for as long as the chunk's draft tokens equal the chosen ones.

        A draft is accepted only where it is the token that would be chosen anyway, so it never changes the reply.
        """
        while not self.finished and len(self.tokens) == chunk.confirmed_end():
            token = chosen[len(self.tokens) - 1 - chunk.end]
            self._extend([token, *(self._matcher.advance(token) if self._matcher else ())])

    def _process(self, tokens: np.ndarray, scores: Tensor) -> Tensor:
        return self._processors(to_device(tokens.astype(np.int64)[None], scores.device), scores)

    def _extend(self, tokens: list[int]) -> None:
        for token in tokens:
            self._proposer.record(self)
            self.append(token)
            self.reply.append(token)
            if self._seen is not None:
                self._seen[token // 8] |= 1 << token % 8
            has_ended = token in self._config.eos_token_ids or self._stops.reached(self.reply)
            if has_ended or not self.remaining_tokens:
                self.finished, self._cut_off = True, not has_ended
                self._matcher = self._seen = None
                return

    @cached_property
    def _processors(self) -> Any:
        prompt = to_device(self.tokens[None, : self.prompt_length].astype(np.int64), self._config.model.device)
        return self._config.processors(prompt, self.remaining_tokens + len(self.reply))


def _with_bits(bitmask: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Sets the bits of `tokens`. An image's placeholder may lie beyond the logits, and then has no bit."""
    tokens = tokens[tokens < 8 * len(bitmask)]
    np.bitwise_or.at(bitmask, tokens // 8, (1 << tokens % 8).astype(np.uint8))
    return bitmask


def choose_next_tokens(chunks: list[Chunk], logits: Tensor) -> tuple[Tensor, Callable[[np.ndarray], None]]:
    """The `LogitsConsumer` that chooses a token at each row, and extends each sequence that has logits in the step."""
    extended: list[tuple[GenerationSequence, Chunk, slice]] = []
    choices: list[TokenChoice] = []
    row = 0
    for chunk in chunks:
        seq = cast(GenerationSequence, chunk.seq)
        # A chunk that was planned ahead is of no use if its sequence has since ended, or its grammar has forced more.
        if chunk.num_logits and not seq.finished and len(seq.tokens) == chunk.end - chunk.num_draft:
            extended.append((seq, chunk, slice(row, row + chunk.num_logits)))
            if not seq.is_plain_greedy:
                choices += seq.token_choices(chunk, row, logits.shape[1])
        row += chunk.num_logits

    def apply(values: np.ndarray) -> None:
        chosen = values.astype(np.int64).tolist()
        for seq, chunk, rows in extended:
            seq.accept_tokens(chunk, chosen[rows])

    return sampler.choose(logits, choices), apply
