"""The `dataset_kwargs` of a ReForm-Eval task file, which say where a dataset lies and how to read it."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeAlias

import msgspec

from lm_eval_ext import catalog

# The model either generates a reply, or gives the likelihood of each option's text.
Method: TypeAlias = Literal["generation", "likelihood"]


class Boxes(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Says which field of a record holds bounding boxes, and how they are applied to its image."""

    field: str
    # The image is cropped to the box, instead of having the box drawn on it.
    crop: bool = False
    thickness: int = 0
    # A box is given as two corners, instead of x, y, width and height.
    corners: bool = False
    # The field holds a list of boxes.
    many: bool = False


@dataclass(frozen=True)
class Dataset:
    """One dataset, and the method by which the model answers it."""

    # The id seeds the random draws, and names the dataset in `image_dir` and in exported folders.
    id: str
    name: str
    method: Method
    # A `pooled_choice` question has no options of its own, so its distractors are drawn from `pool`.
    shape: Literal["choice", "pooled_choice", "open", "caption", "dialog"]
    # This path, `pool` and `annotations` are relative to the folder `huggingface_data`.
    file: str
    # Upstream's `--dataset_name`, with which the names of its output files begin. Several datasets may share one.
    upstream: str
    # The name of an entry in `wording/official.yaml` and in `wording/own.yaml`.
    wording: str
    # Maps each role, such as `image` or `answer`, to the key that holds it in a record. The role `slot` is the text
    # that fills the `{}` of an instruction. Without the role `id`, records are numbered from `first_id`.
    fields: dict[str, str]
    first_id: int = 0
    # The values that the file is expected to hold beside its records.
    header: dict[str, Any] = field(default_factory=dict)
    answer_is_index: bool = False
    # These are the options of every question, if the records have none of their own.
    options: tuple[str, ...] = ()
    option_suffix: str = ""
    # The file that distractors are drawn from.
    pool: str | None = None
    # A separate file of gold answers. Only the questions to which it gives `question_type` are kept, and of TDIUC's
    # raw files only every `raw_stride`-th of those.
    annotations: str | None = None
    question_type: str | None = None
    raw_stride: int = 1
    # Maps a heading to a field. Each is shown after the question as `heading: value`.
    appended: dict[str, str] = field(default_factory=dict)
    trim_appended: bool = False
    # The records hold no question, so the instruction takes its span.
    instruction_is_question: bool = False
    # The answer in the in-context example opens with the answer prefix.
    example_has_prefix: bool = True
    # If a record has this key, the image is read from it.
    preferred_image: str | None = None
    # For raw files, this template makes the image's file name from the record's image field.
    image_name: str = "{}"
    boxes: Boxes | None = None
    # Replies are scored by the rule for key information extraction (KIE), instead of the OCR rule.
    key_information: bool = False

    @property
    def has_options(self) -> bool:
        return self.shape not in ("open", "caption")

    @property
    def formulation(self) -> str:
        """Upstream's name for the kind of task."""
        if self.shape == "open":
            return "KIEOpenEnded" if self.key_information else "OCROpenEnded"
        return "SingleChoice" if self.has_options else "Generation"

    @property
    def files(self) -> list[str]:
        return [name for name in (self.file, self.annotations, self.pool) if name]


@cache
def all_datasets() -> dict[str, Dataset]:
    """Returns every dataset by id, as the task that answers it by generation declares it."""
    declared = (definition.dataset for definition in catalog.tasks_of("reform").values())
    return {dataset.id: dataset for dataset in declared if dataset.method == "generation"}
