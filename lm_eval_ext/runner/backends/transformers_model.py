"""The back end for `hf`, `hf-multimodal` and `gaudi_hf`, which sees the generated tokens as they are decoded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from typing import Any

from lm_eval_ext.models.eval_mode import eval_mode
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.backends.base import Backend, ReadCompletion, decode_images
from lm_eval_ext.runner.backends.request import TOO_LONG, Completion, MoreRequests, OnFinish, Request, timed
from lm_eval_ext.runner.chat import images


class TransformersBackend(Backend):
    max_call_size = None  # These classes report each reply as it ends, and batch best when they see all requests.

    def __init__(self, lm: Any) -> None:
        super().__init__(lm)
        self.spans_ranks |= self.describe()["world_size"] > 1 or (getattr(lm.model, "_tp_size", None) or 1) > 1
        self.verifies_weights = hasattr(lm, "fingerprint")

    @property
    def name(self) -> str:
        pretrained = getattr(self.lm, "pretrained", None)
        return pretrained if isinstance(pretrained, str) else getattr(self.lm.config, "_name_or_path", "")

    def describe(self) -> dict[str, Any]:
        dtype = str(getattr(self.lm.model, "dtype", "")).removeprefix("torch.")
        own = self.lm.describe() if hasattr(self.lm, "describe") else {}
        return {**super().describe(), "device": self.lm.device.type, "dtype": dtype, **own}

    def identity(self) -> Any:
        described = [getattr(self.lm, name, None) for name in ("fingerprint", "revision", "peft", "delta")]
        described.append(getattr(self.lm.config, "quantization_config", None))
        return [*super().identity(), self.describe()["dtype"], *(v() if callable(v) else v for v in described)]

    def complete(self, requests: Sequence[Request], on_finish: OnFinish, more: MoreRequests = list) -> None:
        """`gaudi_hf` takes further requests into its running batch. Continuations are scored after the generating."""
        if not hasattr(self.lm, "generate_stream"):
            super().complete(requests, on_finish)
            return
        indices = count()
        generating: list[int] = []
        to_score: dict[int, Request] = {}

        def arguments_of(batch: Sequence[Request]) -> Iterator[tuple[Any, ...]]:
            decoded = decode_images([request for request in batch if request.continuation is None])
            for request in batch:
                index = next(indices)
                if request.continuation is not None:
                    to_score[index] = request
                elif arguments := self._arguments(request, [decoded[image.key] for image in request.images]):
                    arguments[1].update({} if request.seed is None else {"seed": request.seed})
                    generating.append(index)
                    yield arguments
                else:
                    on_finish(index, TOO_LONG)

        def finish(position: int, result: Any) -> None:
            usage = Usage(result.prompt_tokens, result.cached_tokens, result.output_tokens)
            on_finish(generating[position], timed(Completion(result.text, result.cut_off, usage=usage), result.seconds))

        if first := list(arguments_of(requests)):
            with self._generating():
                self.lm.generate_stream(first, finish, lambda: list(arguments_of(more())))
        scored = list(to_score)
        super().complete(list(to_score.values()), lambda position, completion: on_finish(scored[position], completion))

    def _new_token_limit(self, text: str, visual: list[Any], wanted: int) -> int:
        if self.lm.backend == "seq2seq":  # The reply does not share the prompt's context.
            return wanted if self._prompt_length(text, visual) <= self.lm.max_length else 0
        return super()._new_token_limit(text, visual, wanted)

    def _prompt_length(self, text: str, visual: list[Any]) -> int:
        return images.prompt_length(self.lm, text, visual) if visual else super()._prompt_length(text, visual)

    @contextmanager
    def _generating(self) -> Iterator[ReadCompletion]:
        # lm-eval returns only text, so each text's number of tokens is noted as it is decoded. A reply that a stop
        # string shortened afterwards is not among these texts, and was not cut off.
        lengths: dict[str, int] = {}

        def read(text: str, limit: int) -> Completion:
            return Completion(text, cut_off=lengths.get(text, 0) >= limit)

        with super()._generating(), self._adapted(tok_decode=partial(self._decode, lengths)), eval_mode(self.lm.model):
            yield read

    def _decode(self, lengths: dict[str, int], tokens: Any, skip_special_tokens: bool = True) -> str:
        """Decodes a reply up to its end token and keeps its other special tokens, which may frame a tool call."""
        if not skip_special_tokens or isinstance(tokens, int):
            return self.tokenizer.decode(tokens, skip_special_tokens=skip_special_tokens)
        tokens = list(tokens)
        causal = self.lm.backend == "causal"
        if not causal:
            tokens = tokens[1:]  # The decoder's start token.
        end = next((position for position, token in enumerate(tokens) if token in self._end_tokens), None)
        # Decoded behind another token, since some tokenizers drop a leading space.
        anchor = self._anchor if causal else []
        text = self._text([*anchor, *tokens[:end]]).removeprefix(self._text(anchor))
        if end is None:
            lengths[text] = len(tokens) + (not causal)
        return text

    def _text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    @cached_property
    def _anchor(self) -> list[int]:
        return self.tokenizer.encode("a", add_special_tokens=False)[-1:]

    @cached_property
    def _end_tokens(self) -> set[int]:
        configured = getattr(getattr(self.lm.model, "generation_config", None), "eos_token_id", None)
        return {self.lm.eot_token_id, *(configured if isinstance(configured, list) else [configured])} - {None}
