"""lm-eval's `hf` model, with its requests sent through the engine wherever that gives the same results."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from transformers import LogitsProcessorList

from lm_eval_ext import __version__
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models.engine import fingerprint, trial
from lm_eval_ext.models.engine.core import Engine, Tally
from lm_eval_ext.models.engine.generation import Generation, read_replies
from lm_eval_ext.models.engine.grammar import ConstraintProcessor, Vocabulary, pop_grammar
from lm_eval_ext.models.engine.intake import Intake
from lm_eval_ext.models.engine.progress import Progress, summary
from lm_eval_ext.models.engine.prompt import Prompt
from lm_eval_ext.models.engine.ranks import Ranks
from lm_eval_ext.models.engine.scoring import Scoring, read_scores, scoring_jobs
from lm_eval_ext.models.engine.survey import Unsupported

Score = tuple[float, bool]
LAYOUTS = ("exact", "static")


class EngineLM(HFLM):
    """The engine starts at the first request, so a subclass may shard, quantize and move the model until then."""

    SUPPORTS_GRAMMAR = True
    # The relative error in logits that the start-up trial accepts. By default it follows the weights' type.
    trial_tolerance: float | None = None

    def __init__(
        self, *args: Any, engine: bool = True, layout: str | None = None, cache_tokens: int | None = None, **kwargs: Any
    ) -> None:
        if not isinstance(engine, bool):
            raise InputError(f"engine must be true or false, not {engine!r}.")
        if layout not in (None, *LAYOUTS):
            raise InputError(f"layout must be {' or '.join(LAYOUTS)}, not {layout!r}.")
        if cache_tokens is not None and (type(cache_tokens) is not int or cache_tokens < 1):
            raise InputError(f"cache_tokens must be a positive whole number, not {cache_tokens!r}.")
        self.use_engine, self._layout, self._cache_tokens = engine, layout, cache_tokens
        self._engine: Engine | None = None
        self._stamp: list[Any] = []
        self.tally = Tally()
        super().__init__(*args, **kwargs)

    # What subclasses extend.

    @property
    def layout(self) -> str:
        return self._layout or ("static" if self.device.type == "hpu" else "exact")

    @property
    def tensor_group(self) -> Any:
        """The process group whose ranks each hold a shard of this model, if any. By default, that of `tp_plan`."""
        return torch.distributed.group.WORLD if (getattr(self.model, "_tp_size", None) or 1) > 1 else None

    def wrap_static(self, forward: torch.nn.Module) -> Callable[..., torch.Tensor]:
        """Compile or capture the static layout's forward pass, which takes only tensors, by keyword."""
        return forward

    def fingerprint(self) -> dict[str, Any]:
        """All that a reply depends on besides its request. `--use_cache` keeps the replies of each value apart."""
        return {
            "version": __version__,
            "weights": fingerprint.weights_digest(self.model),
            "config": fingerprint.config_digest(self.model.config),
            "generation": fingerprint.config_digest(getattr(self.model, "generation_config", None)),
            "tokenizer": fingerprint.tokenizer_digest(self.tokenizer),
            "route": [self.device.type, self.use_engine and self.layout, self.model.config._attn_implementation],
            "precision": [self.mixed_precision_dtype, self.softmax_dtype],
            "text": [self.max_length, self.truncation, self.add_bos_token, self.prefix_token_id, self.think_end_token],
        }

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.device.type,
            "dtype": str(self.model.dtype).removeprefix("torch."),
            "engine": self.use_engine,
            "layout": self.layout if self.use_engine else None,
        }

    def release(self) -> None:
        """Drop the engine and its memory. The next request starts a new one."""
        self._engine = None

    def encode_prompt(self, request: Instance) -> Prompt:
        return Prompt(self.tok_batch_encode([request.args[0]], truncation=self.truncation)[0][0].numpy())

    def encode_pair(self, request: Instance) -> tuple[Prompt, list[int]]:
        context, continuation = request.args[:2]
        if context:
            # `_encode_pair`, but for encoding a context once for all its choices.
            head = self._encode_context(context.rstrip())
            return Prompt(head), self.tok_encode(context + continuation)[len(head) :]
        tokens = self.tok_encode(continuation, add_special_tokens=False)
        return Prompt([self.prefix_token_id]), tokens[1:] if tokens[:1] == [self.prefix_token_id] else tokens

    def plain_generate(self, requests: list[Instance]) -> list[str]:
        return super().generate_until(requests)

    def plain_loglikelihood(self, requests: list[Instance]) -> list[Score]:
        return super().loglikelihood(requests)

    # lm-eval's interface.

    def set_cache_hook(self, cache_hook: Any) -> None:
        if cache_hook.dbdict is not None:
            fingerprint.open_table(cache_hook.dbdict, self.fingerprint(), self._ranks)
        super().set_cache_hook(cache_hook)

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Score]:
        # With thinking enabled, `hf` has the refusal.
        if self.enable_thinking or not (engine := self._started()):
            return self.plain_loglikelihood(requests)
        scores: dict[int, Score] = {}

        def record(index: int, score: Score) -> None:
            scores[index] = score
            self.cache_hook.add_partial("loglikelihood", requests[index].args, score)

        rest = self._score(engine, map(self.encode_pair, requests), record, disable_tqdm)
        if rest:
            scores.update(zip(rest, self.plain_loglikelihood([requests[index] for index in rest]), strict=True))
        return [scores[index] for index in range(len(requests))]

    def loglikelihood_rolling(self, requests: list[Instance], disable_tqdm: bool = False) -> list[float]:
        engine = self._started()
        if not engine or engine.reach < self.max_length:
            return super().loglikelihood_rolling(requests, disable_tqdm)
        owners: list[int] = []
        missing, totals = [0] * len(requests), [0.0] * len(requests)

        def windows() -> Iterable[tuple[Prompt, list[int]]]:
            for owner, request in enumerate(requests):
                tokens = self.tok_encode(request.args[0])
                for window in get_rolling_token_windows(tokens, self.prefix_token_id, self.max_length, 1):
                    context, continuation = make_disjoint_window(window)
                    owners.append(owner)
                    missing[owner] += 1
                    yield Prompt(context), continuation

        def record(index: int, score: Score) -> None:
            owner = owners[index]
            totals[owner] += score[0]
            missing[owner] -= 1
            if not missing[owner]:
                self.cache_hook.add_partial("loglikelihood_rolling", requests[owner].args, totals[owner])

        self._score(engine, windows(), record, disable_tqdm)
        return totals

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        replies: dict[int, str] = {}
        if engine := self._started():
            # Drawn from torch's generator, which lm-eval seeds.
            seed = self._ranks.gather(int(torch.randint(1 << 62, ())))[0]
            intake = Intake(self, engine.reach)
            jobs = {job: at for at, request in enumerate(requests) if (job := intake.job(request, seed + at))}
            with self._progress("generate_until", len(jobs), disable_tqdm) as progress:

                def report(finished: list[Generation]) -> None:
                    for job in finished:
                        replies[jobs[job]] = reply = intake.text(job)
                        self.cache_hook.add_partial("generate_until", requests[jobs[job]].args, reply)
                    progress.advance(len(finished))

                engine.run(list(jobs), read_replies, report)
            self._summarise()
            if rest := len(requests) - len(replies):
                log.info(f"{rest} requests take hf's path, for their length or their generation settings.")
        # `hf` would batch requests whose schemas merely have the same keys, under the first one's.
        by_grammar: dict[str | None, list[int]] = defaultdict(list)
        for at, request in enumerate(requests):
            if at not in replies:
                by_grammar[pop_grammar(dict(request.args[1]))].append(at)
        for group in by_grammar.values():
            replies.update(zip(group, self.plain_generate([requests[at] for at in group]), strict=True))
        return [replies[at] for at in range(len(requests))]

    def _model_generate(self, context: torch.Tensor, max_length: int, stop: list[str], **settings: Any) -> torch.Tensor:
        if grammar := pop_grammar(settings):
            if (settings.get("num_beams") or self.model.generation_config.num_beams or 1) > 1:
                raise InputError("json_schema and grammar cannot be combined with beam search. Set num_beams=1.")
            self.vocabulary.check(grammar)
            processor = ConstraintProcessor(self.vocabulary, grammar, len(context))
            settings |= {"logits_processor": LogitsProcessorList([processor]), "eos_token_id": self.vocabulary.ends}
        # transformers would let a checkpoint's own limit override the request's.
        if self.backend == "causal" and self.model.generation_config.max_new_tokens is not None:
            settings["max_new_tokens"] = max_length - context.shape[1]
        return super()._model_generate(context, max_length, stop, **settings)

    # Between the two.

    @property
    def _ranks(self) -> Ranks:
        return Ranks(self.tensor_group)

    def _started(self) -> Engine | None:
        # The engine holds copies of weights, and prefixes, that a change to the model makes wrong.
        if self._engine and self._stamp != fingerprint.stamp(self.model):
            self.release()
        if self.use_engine and self._engine is None:
            wrap = self.wrap_static if self.layout == "static" else None
            reason = None
            try:
                engine = Engine(
                    self.model, self.device, self._ranks, wrap, self._cache_tokens, self.mixed_precision_dtype
                )
                trial.verify(engine, self.tok_encode(trial.TEXT), self.trial_tolerance)
                self._engine, engine.tally, self._stamp = engine, self.tally, fingerprint.stamp(self.model)
            except InputError:
                raise
            except Exception as error:  # Model code that was not written for packed rows fails in its own ways.
                reason = str(error) if isinstance(error, Unsupported) else f"it failed a trial step ({error!r:.300})"
            if reason := next(filter(None, self._ranks.gather(reason)), None):
                log.warning(f"This model takes hf's path, at the given batch_size, because {reason}.")
                self.use_engine, self._engine = False, None
        return self._engine if self.use_engine else None

    def _score(
        self,
        engine: Engine,
        pairs: Iterable[tuple[Prompt, list[int]]],
        record: Callable[[int, Score], None],
        hide: bool,
    ) -> list[int]:
        """Returns the indices of the pairs that are beyond the engine's reach."""
        jobs = scoring_jobs(pairs, self.max_length)
        near = [job for job in jobs if len(job.tokens) <= engine.reach]
        with self._progress("loglikelihood", sum(len(job.continuations) for job in near), hide) as progress:

            def report(finished: list[Scoring]) -> None:
                for job in finished:
                    for continuation in job.continuations:
                        record(continuation.index, (continuation.logprob, continuation.is_greedy))
                    self.tally.prompt_tokens += (len(job.continuations) - 1) * job.prompt_length
                progress.advance(sum(len(job.continuations) for job in finished))

            engine.run(near, read_scores, report)
        self._summarise()
        return [continuation.index for job in jobs if not job.finished for continuation in job.continuations]

    @cached_property
    def _encode_context(self) -> Callable[[str], list[int]]:
        return lru_cache(8)(self.tok_encode)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        declared = self.model.generation_config.eos_token_id
        ends = [self.eot_token_id, *(declared if isinstance(declared, list) else [declared])]
        size = self.model.config.get_text_config().vocab_size
        return Vocabulary(self.tokenizer, size, [end for end in dict.fromkeys(ends) if end is not None and end < size])

    def _progress(self, kind: str, requests: int, hide: bool) -> Progress:
        return Progress(kind, requests, self.tally, hide or self.rank != 0 or not self._ranks.is_first)

    def _summarise(self) -> None:
        if self.rank == 0 and self._ranks.is_first:
            log.info(summary(self.tally))
