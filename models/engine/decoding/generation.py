"""Chooses the tokens of a reply from each step's logits."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine.decoding.config import DecodingConfig
from lm_eval_ext.models.engine.decoding.grammar import GrammarMatcher
from lm_eval_ext.models.engine.decoding.speculative import NgramProposer
from lm_eval_ext.models.engine.decoding.stop_strings import StopStrings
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

    def start(self) -> None:
        if self._make_matcher and not (self._matcher or self.finished):
            self._matcher = self._make_matcher()
            self._extend(self._matcher.advance(None))

    def result(self, lm: Any) -> GenerationResult:
        text = reply_text(lm, self.reply, self._stops.strings)
        cached_tokens = max(self.prompt_length - self.computed_prompt_tokens, 0)
        return GenerationResult(text, self._cut_off, self.prompt_length, cached_tokens, len(self.reply))

    def propose_draft(self, limit: int, min_acceptance: float) -> np.ndarray:
        return self._proposer.propose(self, min(limit, self.remaining_tokens - 1), min_acceptance)

    def choose_tokens(
        self, chunk: Chunk, first_row: int, greedy_tokens: list[int], host_logits: Callable[[], Tensor]
    ) -> None:
        """Chooses the next token, and more for as long as the chunk's draft tokens equal the chosen ones.

        A draft is accepted only where it is the token that would be chosen anyway, so it never changes the reply.
        """
        while not self.finished and (length := len(self.tokens)) <= chunk.end:
            if not np.array_equal(self.tokens[chunk.start :], chunk.tokens[: length - chunk.start]):
                break
            row = first_row + length - 1 - (chunk.end - chunk.num_logits)
            is_plain_greedy = not (self._processors or self._matcher or self._config.hf_config.do_sample)
            token = (
                greedy_tokens[row]
                if is_plain_greedy
                else self._choose(host_logits()[row : row + 1].to(torch.float32, copy=True))
            )
            self._extend([token, *(self._matcher.advance(token) if self._matcher else ())])

    def _choose(self, scores: Tensor) -> int:
        if self._matcher:
            scores = self._matcher.restrict(scores)
        if self._processors:
            allowed = scores.clone() if self._matcher else None
            scores = self._processors(torch.from_numpy(self.tokens).long()[None], scores)
            # If the processors ban every token that the grammar allows, the grammar wins.
            if allowed is not None:
                scores = scores.masked_fill(allowed.isneginf(), -torch.inf)
                scores = scores if scores.isfinite().any() else allowed
        if self._config.hf_config.do_sample:
            return int(torch.multinomial(scores.softmax(-1), 1, generator=self._generator))
        return int(scores.numpy().argmax())

    def _extend(self, tokens: list[int]) -> None:
        for token in tokens:
            self._proposer.record(self)
            self.append(token)
            self.reply.append(token)
            has_ended = token in self._config.eos_token_ids or self._stops.reached(self.reply)
            if has_ended or not self.remaining_tokens:
                self.finished, self._cut_off = True, not has_ended
                self._matcher = None
                vars(self).pop("_generator", None)
                return

    @cached_property
    def _processors(self) -> Any:
        prompt = torch.from_numpy(self.tokens[: self.prompt_length]).long()[None]
        return self._config.processors(prompt, self.remaining_tokens + len(self.reply))

    @cached_property
    def _generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self._seed)


def choose_next_tokens(chunks: list[Chunk], logits: Tensor) -> None:
    """Extends each sequence that has logits in this step. The logits are copied to the host only if one needs that."""
    greedy_tokens, host_logits, row = logits.max(-1).indices.tolist(), cache(logits.cpu), 0
    for chunk in chunks:
        if chunk.num_logits:
            cast(GenerationSequence, chunk.seq).choose_tokens(chunk, row, greedy_tokens, host_logits)
        row += chunk.num_logits
