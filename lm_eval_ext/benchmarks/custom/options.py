"""What `--metadata '{"custom": {...}}'` may hold."""

from dataclasses import dataclass, field
from typing import Any, Literal

from lm_eval_ext.api import Judge
from lm_eval_ext.errors import InputError

PromptStyle = Literal["alpaca", "litgpt", "chat"]
Embedder = Literal["multilingual", "english", "none"]

LOCAL_MODEL = "gaudi_hf"


@dataclass(frozen=True)
class CustomOptions:
    """The options that docs/custom.md describes."""

    # An lm-eval model class, as for `--model`. A value with a slash names a Hub model or a folder instead.
    judge: str | None = None
    # The judge's arguments, as for `--model_args`. They may hold a key.
    judge_args: str | dict[str, Any] = field(default="", repr=False)
    rubric: str = ""
    # None means `chat` under `--apply_chat_template` and on a chat API, and `alpaca` otherwise.
    style: PromptStyle | None = None
    embedder: Embedder = "multilingual"

    def chosen_judge(self) -> Judge | None:
        """Returns the judge that `judge` and `judge_args` describe, or None if neither is set."""
        if self.judge and "=" in self.judge:
            raise InputError("The option 'judge' takes a model's name. Put its arguments in 'judge_args'.")
        if self.judge and "/" in self.judge:
            if isinstance(self.judge_args, dict):
                return Judge(LOCAL_MODEL, {"pretrained": self.judge, **self.judge_args})
            return Judge(LOCAL_MODEL, f"pretrained={self.judge},{self.judge_args}")
        return Judge(self.judge or LOCAL_MODEL, self.judge_args) if self.judge or self.judge_args else None
