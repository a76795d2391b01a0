"""The options that a user can set. docs/reform.md explains each of them."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

# A source of instability is one thing that differs between the variants of a question. `mark` is the options' labels.
Variation: TypeAlias = Literal["instruction", "order", "mark"]

MAX_COPIES = 100


@dataclass(frozen=True)
class ReformOptions:
    copies: Annotated[int, Meta(ge=1, le=MAX_COPIES)] | None = None
    seed: int = 0
    rotate_instructions: bool = True
    shuffle_options: bool = True
    marks: Literal["upper", "lower", "number", "random"] = "upper"
    in_context: bool = True
    answer_prefix: bool = True
    online: bool = True
    capitalize: bool = False
    likelihood_reduction: Literal["sum", "mean"] = "sum"
    instability_by: tuple[Variation, ...] = ()
    meteor: bool = False
    image_dir: str | dict[str, str] | None = None
    wording_dir: str | None = None
