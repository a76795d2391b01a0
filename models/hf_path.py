"""Extends lm-eval's `hf` model for the requests that the engine does not run. They take "`hf`'s path"."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import normalize_gen_kwargs
from transformers import LogitsProcessorList

from lm_eval_ext.errors import InputError
from lm_eval_ext.models import hf_batch_size, hf_generation
from lm_eval_ext.models.distributed.ranks import Ranks
from lm_eval_ext.models.engine import self_check
from lm_eval_ext.models.engine.decoding.grammar import GrammarLogitsProcessor, GrammarVocabulary, pop_grammar
from lm_eval_ext.models.generation_result import GenerationResult
from lm_eval_ext.models.hf_generation import Arguments

Score = tuple[float, bool]


class HfPathLM(HFLM):
    """An `HFLM` that groups generation requests into batches, and holds their replies to a grammar."""

    SUPPORTS_GRAMMAR = True
    # Whether the engine has refused the whole model.
    _was_refused = False

    @property
    def tensor_ranks(self) -> Ranks:
        """The ranks that each hold a shard of this model. By default they are those of transformers' `tp_plan`."""
        if (getattr(self.model, "_tp_size", None) or 1) == 1:
            return Ranks()
        return Ranks(torch.distributed.get_rank(), torch.distributed.get_world_size(), tensor_parallel=True)

    @cached_property
    def vocabulary(self) -> GrammarVocabulary:
        declared = self.model.generation_config.eos_token_id
        eos_token_ids = [self.eot_token_id, *(declared if isinstance(declared, list) else [declared])]
        size = self.model.config.get_text_config().vocab_size
        return GrammarVocabulary(
            self.tokenizer, size, [end for end in dict.fromkeys(eos_token_ids) if end is not None and end < size]
        )

    def _hf_group(self, arguments: Arguments) -> tuple[Hashable, int]:
        """Returns a key that is equal for requests that may share a batch on `hf`'s path, and that batch's size."""
        settings = dict(normalize_gen_kwargs(arguments[1], self.max_gen_toks))
        is_seeded = settings.pop("seed", None) is not None and settings["do_sample"]
        key = repr([is_seeded, sorted(settings.items())])
        # `generate` draws the samples of a batch from one generator, so a seeded request that needs it runs alone.
        if is_seeded and not hf_generation.sampling_params(self, settings):
            return key, 1
        size = self._given_batch_size
        # `max_length` counts a batch's padding, so it would make a reply depend on its batch.
        if "max_length" not in settings and self._batches_automatically:
            length = min(len(self.tok_encode(arguments[0])) + min(settings["max_gen_toks"], 512), self.max_length)
            size = min(hf_batch_size.batch_size(self.device, length), int(self.max_batch_size or 1 << 30))
        return key, size

    def _hf_generate(self, batch: list[Arguments]) -> list[GenerationResult]:
        return hf_generation.generate_from_text(self, batch)

    def _hf_loglikelihood(self, requests: list[Instance]) -> list[Score]:
        return super().loglikelihood(requests)

    def _model_generate(self, context: torch.Tensor, max_length: int, stop: list[str], **settings: Any) -> torch.Tensor:
        if grammar := pop_grammar(settings):
            if (settings.get("num_beams") or self.model.generation_config.num_beams or 1) > 1:
                raise InputError("json_schema and grammar cannot be combined with beam search. Set num_beams=1.")
            self.vocabulary.check(grammar)
            processor = GrammarLogitsProcessor(self.vocabulary, grammar, len(context))
            settings |= {
                "logits_processor": LogitsProcessorList([processor, *settings.get("logits_processor", ())]),
                "eos_token_id": self.vocabulary.eos_token_ids,
            }
        # transformers would let a checkpoint's own limit override the request's.
        if self.backend == "causal" and self.model.generation_config.max_new_tokens is not None:
            settings["max_new_tokens"] = max_length - context.shape[1]
        return super()._model_generate(context, max_length, stop, **settings)

    @cached_property
    def _batches_automatically(self) -> bool:
        """Whether a model that the engine refused gets larger batches. lm-eval passes 1 when the user gives no size."""
        if not (self._was_refused and self.batch_size == 1 and self.backend == "causal"):
            return False
        tolerance = self_check.default_tolerance(self.model, self.mixed_precision_dtype)
        tokens, pad_token_id = self.tok_encode(self_check.TEXT)[: self_check.LENGTH], self.tokenizer.pad_token_id
        return all(self.tensor_ranks.gather(hf_batch_size.ignores_padding(self.model, tokens, pad_token_id, tolerance)))

    @cached_property
    def _given_batch_size(self) -> int:
        return self._detect_batch_size() if self.batch_size == "auto" else self.batch_size
