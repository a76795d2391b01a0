"""`hf`, `hf-multimodal` and `gaudi_hf`, where the generated tokens themselves can be seen."""

from functools import cached_property
from typing import Any

from lm_eval_ext.runner.backends.backend import Backend
from lm_eval_ext.runner.backends.request import Completion
from lm_eval_ext.runner.chat import images as pictures

# Appended, with the count of tokens, to a reply without an end token. lm-eval cuts it off with any stop string.
UNENDED = "\U0010fffd"


class TransformersBackend(Backend):
    def __init__(self, lm: Any) -> None:
        super().__init__(lm)
        self.spans_ranks |= self.describe()["world_size"] > 1 or (getattr(lm.model, "_tp_size", None) or 1) > 1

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

    def _room(self, text: str, visual: list[Any], wanted: int) -> int:
        if self.lm.backend == "seq2seq":  # The reply does not share the prompt's context.
            return wanted if self._length(text, visual) <= self.lm.max_length else 0
        return super()._room(text, visual, wanted)

    def _length(self, text: str, visual: list[Any]) -> int:
        return pictures.prompt_length(self.lm, text, visual) if visual else super()._length(text, visual)

    def _overrides(self) -> dict[str, Any]:
        return {**super()._overrides(), "tok_decode": self._decode}

    def _decode(self, tokens: Any, skip_special_tokens: bool = True) -> str:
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
        return text if end is not None else f"{text}{UNENDED}{len(tokens) + (not causal)}"

    def _text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def _generated(self, text: str, limit: int) -> Completion:
        body, mark, count = text.rpartition(UNENDED)
        # A stop string that is a digit can take part of the count with it.
        return Completion(body, not count.isdigit() or int(count) >= limit) if mark else Completion(text)

    @cached_property
    def _anchor(self) -> list[int]:
        return self.tokenizer.encode("a", add_special_tokens=False)[-1:]

    @cached_property
    def _end_tokens(self) -> set[int]:
        configured = getattr(getattr(self.lm.model, "generation_config", None), "eos_token_id", None)
        return {self.lm.eot_token_id, *(configured if isinstance(configured, list) else [configured])} - {None}
