"""What `--metadata '{"custom": {...}}'` may hold."""

from dataclasses import dataclass, field
from typing import Any, Literal

from lm_eval_ext.api import Judge
from lm_eval_ext.errors import InputError

Style = Literal["alpaca", "litgpt", "chat"]
Embedder = Literal["multilingual", "english", "none"]

LOCAL_MODEL = "gaudi_hf"


@dataclass(frozen=True)
class Options:
    # As lm-eval's `--model`; or, with a slash in it, a Hub model or a folder.
    judge: str | None = None
    # As lm-eval's `--model_args`.
    judge_args: str | dict[str, Any] = field(default="", repr=False)
    rubric: str = ""
    # By default `chat` under `--apply_chat_template` and on a chat API, else `alpaca`.
    style: Style | None = None
    embedder: Embedder = "multilingual"

    def chosen_judge(self) -> Judge | None:
        if self.judge and "=" in self.judge:
            raise InputError("The option 'judge' takes a model's name. Put its arguments in 'judge_args'.")
        if self.judge and "/" in self.judge:
            if isinstance(self.judge_args, dict):
                return Judge(LOCAL_MODEL, {"pretrained": self.judge, **self.judge_args})
            return Judge(LOCAL_MODEL, f"pretrained={self.judge},{self.judge_args}")
        return Judge(self.judge or LOCAL_MODEL, self.judge_args) if self.judge or self.judge_args else None
