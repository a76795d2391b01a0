"""Turns lm-eval's generation requests into sequences, by the rules of `hf`."""

from functools import partial
from typing import Any

from lm_eval.models.utils import handle_stop_sequences, normalize_gen_kwargs

from lm_eval_ext.logs import log
from lm_eval_ext.models.engine.decoding.config import DecodingConfig
from lm_eval_ext.models.engine.decoding.generation import GenerationSequence
from lm_eval_ext.models.engine.decoding.grammar import GrammarMatcher, pop_grammar
from lm_eval_ext.models.engine.decoding.speculative import NgramProposer
from lm_eval_ext.models.engine.decoding.stop_strings import StopStrings
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.hf_generation import Arguments, check_token_limit


class RequestBuilder:
    """Serves one `generate_stream` call of an `EngineLM`. The sequences that it builds share one draft proposer."""

    def __init__(self, lm: Any, max_exact_length: float) -> None:
        self._lm, self._max_exact_length, self._proposer = lm, max_exact_length, NgramProposer()
        self._resolved: dict[str, tuple[DecodingConfig, StopStrings]] = {}

    def build(self, arguments: Arguments, default_seed: int) -> GenerationSequence | None:
        """Returns the request's sequence, or None if the request has to take `hf`'s path."""
        lm, gen_kwargs = self._lm, dict(arguments[1])
        seed = default_seed if (own := gen_kwargs.pop("seed", None)) is None else own
        grammar = pop_grammar(gen_kwargs)
        settings = dict(normalize_gen_kwargs(gen_kwargs, lm.max_gen_toks))
        max_new_tokens, max_length = settings.pop("max_gen_toks"), settings.pop("max_length", None)
        check_token_limit(max_new_tokens, lm.max_length)
        if grammar:
            lm.vocabulary.check(grammar)
            settings["eos_token_id"] = lm.vocabulary.eos_token_ids
        config, stops = self._resolve(settings)
        if (full_prompt := lm.encode_prompt(arguments)) is None:
            return None
        prompt = (
            full_prompt.truncate_left(lm.max_length - max_new_tokens)
            if len(full_prompt.tokens)
            else TokenPrompt([lm.prefix_token_id])
        )
        max_new_tokens = max_new_tokens if max_length is None else max_length - len(prompt.tokens)
        if config.unsupported or max_new_tokens < 1 or len(prompt.tokens) + max_new_tokens > self._max_exact_length:
            return None
        if len(prompt.tokens) < len(full_prompt.tokens):
            log.warning(f"A prompt of {len(full_prompt.tokens)} tokens was cut to its last {len(prompt.tokens)}.")
        make_matcher = partial(GrammarMatcher, lm.vocabulary, grammar) if grammar else None
        return GenerationSequence(prompt, max_new_tokens, config, stops, seed, self._proposer, make_matcher)

    def _resolve(self, settings: dict[str, Any]) -> tuple[DecodingConfig, StopStrings]:
        key, tokenizer = repr(settings), self._lm.tokenizer
        if key not in self._resolved:
            end = tokenizer.decode(self._lm.eot_token_id, skip_special_tokens=False)
            stops = StopStrings(tokenizer, handle_stop_sequences(settings.pop("until"), eos=end))
            self._resolved[key] = DecodingConfig.resolve(self._lm.model, settings), stops
        return self._resolved[key]
