"""Structured generation: llguidance constrains a reply to a JSON schema or a Lark grammar."""

import copy
import json
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import llguidance.hf
import numpy as np
import torch
from llguidance import LLMatcher
from torch import Tensor

from lm_eval_ext.errors import InputError

GRAMMAR_KEYS = ("json_schema", "grammar")
# Free white space lets a weak model pad for ever. A schema's own `x-guidance` overrides this.
JSON_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def pop_grammar(gen_kwargs: dict[str, Any]) -> str | None:
    """Removes `json_schema` and `grammar` from `gen_kwargs`, and returns the given one as an llguidance grammar."""
    schema, lark = (gen_kwargs.pop(key, None) for key in GRAMMAR_KEYS)
    if schema is not None and lark is not None:
        raise InputError("A request has both json_schema and grammar. Give one of them.")
    if lark is not None:
        if not isinstance(lark, str) or not lark.strip():
            raise InputError(f"grammar must be the text of a Lark grammar, not {lark!r:.60}.")
        return LLMatcher.grammar_from_lark(lark)
    if schema is None:
        return None
    try:
        text = json.dumps(dict(schema)) if isinstance(schema, Mapping) else schema
        return LLMatcher.grammar_from_json_schema(text, defaults=JSON_STYLE)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"json_schema must be a JSON object, or the text of one: {error}") from None


class GrammarVocabulary:
    """A tokenizer in the form that llguidance needs. Building one takes about a second."""

    def __init__(self, tokenizer: Any, size: int, eos_token_ids: list[int]) -> None:
        if not getattr(tokenizer, "is_fast", False):
            raise InputError("json_schema and grammar need a fast tokenizer, and this model was loaded without one.")
        self._tokens = llguidance.hf.from_tokenizer(tokenizer, max(size, len(tokenizer)), eos_token_ids[0])
        self.eos_token_ids = eos_token_ids
        self._checked = ""

    def check(self, grammar: str) -> None:
        if grammar == self._checked:
            return
        failed, messages = LLMatcher.validate_grammar_with_warnings(grammar, self._tokens)
        if failed:
            raise InputError(f"A request's json_schema or grammar does not compile: {messages[0]}")
        self._checked = grammar

    def matcher(self, grammar: str) -> LLMatcher:
        return LLMatcher(self._tokens, grammar, log_level=0)


class GrammarMatcher:
    """Tracks how far one reply has got in its grammar."""

    def __init__(self, vocabulary: GrammarVocabulary, grammar: str) -> None:
        self._matcher = vocabulary.matcher(grammar)
        self._eos_token_ids = vocabulary.eos_token_ids

    def bitmask(self) -> np.ndarray:
        """Returns a bit for each token, in little-endian order, that says whether the grammar allows it next."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8).copy()
        self._raise_if_broken()
        if self._matcher.is_accepting():
            for token in self._eos_token_ids:
                bits[token // 8] |= 1 << token % 8
        return bits

    def bitmasks(self, draft: list[int]) -> Iterator[np.ndarray]:
        """Yields the bitmask of the next token, and that after each draft token, until the grammar rejects one."""
        yield (bits := self.bitmask())
        if draft:
            ahead = copy.copy(self)
            ahead._matcher = self._matcher.deep_copy()
        for token in draft:
            if token in self._eos_token_ids or not bits[token // 8] >> token % 8 & 1:
                return
            ahead._matcher.consume_token(token)
            yield (bits := ahead.bitmask())

    def advance(self, token: int | None) -> list[int]:
        """Consumes a chosen token, or None at the start, and returns the tokens that the grammar forces after it."""
        if token in self._eos_token_ids:
            return []
        if token is not None:
            self._matcher.consume_token(token)
        forced = self._matcher.compute_ff_tokens()
        self._matcher.consume_tokens(forced)
        self._raise_if_broken()
        return [*forced, self._eos_token_ids[0]] if self._matcher.is_stopped() else forced

    def _raise_if_broken(self) -> None:
        if self._matcher.is_error():
            raise InputError(f"A reply could not be held to its grammar: {self._matcher.get_error().splitlines()[0]}")


class GrammarLogitsProcessor:
    """Applies a grammar in transformers' `generate`. Batch rows must keep their order, which rules out beam search."""

    def __init__(self, vocabulary: GrammarVocabulary, grammar: str, rows: int) -> None:
        self._constraints = [GrammarMatcher(vocabulary, grammar) for _ in range(rows)]
        self._forced = [deque(constraint.advance(None)) for constraint in self._constraints]
        self._eos_token_ids = vocabulary.eos_token_ids
        self._chose = [False] * rows

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        allowed = np.zeros(scores.shape, bool)
        for row, (constraint, forced) in enumerate(zip(self._constraints, self._forced, strict=True)):
            if self._chose[row]:
                token = int(input_ids[row, -1])
                forced.extend([token] if token in self._eos_token_ids else constraint.advance(token))
            self._chose[row] = not forced
            if forced:
                # An end token stays in the queue, because `generate` pads the row from then on.
                allowed[row, forced[0] if forced[0] in self._eos_token_ids else forced.popleft()] = True
            else:
                allowed[row] = np.unpackbits(constraint.bitmask(), count=scores.shape[1], bitorder="little")
        # A forced token is taken even if another processor has banned it.
        scores = scores.where(torch.tensor(self._chose, device=scores.device)[:, None], 0)
        return scores.where(torch.from_numpy(allowed).to(scores.device), -torch.inf)
