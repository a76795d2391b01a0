"""What `--metadata` may hold under `custom` and `custom_images`. docs/custom.md describes each option."""

from dataclasses import dataclass, field
from typing import Literal

from lm_eval_ext.api import JudgeOptions

PromptStyle = Literal["alpaca", "litgpt", "chat"]
Embedder = Literal["multilingual", "english", "none"]
Metric = Literal["exact_match", "rouge_l", "similarity"]


@dataclass(frozen=True)
class CustomOptions(JudgeOptions):
    """The options that both tasks have."""

    # The metric that is the score, in place of a judge's rating.
    metric: Metric | None = None
    rubric: str = ""
    embedder: Embedder = "multilingual"
    # The file's name for each field that it calls otherwise. None says that the file lacks an optional field.
    columns: dict[str, str | None] = field(default_factory=dict)
    sheet: str | int | None = None
    # Only a saved run sets this, since its signature is applied as options when it is read again.
    rated_by: str | None = ""

    @property
    def of_saved_run(self) -> bool:
        return self.rated_by != ""


@dataclass(frozen=True)
class InstructionOptions(CustomOptions):
    # None means `chat` under `--apply_chat_template` and on a chat API, and `alpaca` otherwise.
    style: PromptStyle | None = None


@dataclass(frozen=True)
class ImageOptions(CustomOptions):
    # Answers about images are mostly a word or a letter, for which an embedder is not worth its download.
    embedder: Embedder = "none"
