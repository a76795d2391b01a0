"""Turns lm-eval's generation requests into sequences, and finished sequences into text, by the rules of `hf`."""

from functools import partial
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.utils import handle_stop_sequences, normalize_gen_kwargs, postprocess_generated_text

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.engine.decoding.config import DecodingConfig
from lm_eval_ext.models.engine.decoding.generation import GenerationSequence
from lm_eval_ext.models.engine.decoding.grammar import GrammarMatcher, pop_grammar
from lm_eval_ext.models.engine.decoding.speculative import NgramProposer
from lm_eval_ext.models.engine.decoding.stop_strings import StopStrings
from lm_eval_ext.models.engine.prompt import TokenPrompt


class RequestBuilder:
    """Serves one `generate_until` call of an `EngineLM`. The sequences that it builds share one draft proposer."""

    def __init__(self, lm: Any, max_exact_length: float) -> None:
        self._lm, self._max_exact_length, self._proposer = lm, max_exact_length, NgramProposer()
        self._resolved: dict[str, tuple[DecodingConfig, StopStrings]] = {}

    def build(self, request: Instance, seed: int) -> GenerationSequence | None:
        """Returns the request's sequence, or None if the request has to take `hf`'s path."""
        lm, gen_kwargs = self._lm, dict(request.args[1])
        grammar = pop_grammar(gen_kwargs)
        settings = dict(normalize_gen_kwargs(gen_kwargs, lm.max_gen_toks))
        max_new_tokens, max_length = settings.pop("max_gen_toks"), settings.pop("max_length", None)
        if not 0 < max_new_tokens < lm.max_length:
            raise InputError(
                f"max_gen_toks is {max_new_tokens}. It must be above 0 and below max_length, {lm.max_length}."
            )
        if grammar:
            lm.vocabulary.check(grammar)
            settings["eos_token_id"] = lm.vocabulary.eos_token_ids
        config, stops = self._resolve(settings)
        full_prompt = lm.encode_prompt(request)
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

    def reply_text(self, seq: GenerationSequence) -> str:
        """Returns a finished sequence's reply, without its thinking and cut at the first stop string."""
        tokens, think_end = seq.reply, self._lm.think_end_token
        if isinstance(think_end, int) and think_end in tokens:
            tokens = tokens[len(tokens) - tokens[::-1].index(think_end) :]
        text = self._lm.tok_decode(tokens)
        if isinstance(think_end, int):
            text, think_end = text.lstrip(), None
        return postprocess_generated_text(generation=text, stop=seq.stops.strings, think_end_token=think_end)

    def _resolve(self, settings: dict[str, Any]) -> tuple[DecodingConfig, StopStrings]:
        key, tokenizer = repr(settings), self._lm.tokenizer
        if key not in self._resolved:
            end = tokenizer.decode(self._lm.eot_token_id, skip_special_tokens=False)
            stops = StopStrings(tokenizer, handle_stop_sequences(settings.pop("until"), eos=end))
            self._resolved[key] = DecodingConfig.resolve(self._lm.model, settings), stops
        return self._resolved[key]
