"""The `dataset_kwargs` of an m&ms task: those that define it, and the options that a user may set."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from lm_eval_ext.benchmarks.mnms.plans import PlanFormat

DEFAULT_SPLIT = "test_human_verified_filtered"
# A signature holds this in place of a service's address or a model folder's parents. When the run is scored again,
# the user is asked for them, instead of the defaults being used silently.
NOT_STORED = "..."


@dataclass(frozen=True)
class MnmsDataset:
    """Says in which form the model writes its plans."""

    plan_format: PlanFormat
    # Replies are constrained by the grammar in `grammar.py`.
    grammar: bool = False


@dataclass(frozen=True)
class MnmsOptions:
    """What `--metadata '{"mnms": {...}}'` may set. docs/mnms.md explains each option."""

    split: Annotated[str, Meta(pattern=r"^\w[\w-]*$")] = DEFAULT_SPLIT
    verify: bool = False
    execute: bool = False
    max_reply: Annotated[int, Meta(ge=0, le=100)] = 0
    alternatives: bool = False
    tools: Literal["simulated", "real"] = "simulated"
    media_dir: str | None = None
    # These three apply to real tools. `tool_models` is keyed by tool, and `endpoints` by service.
    tool_models: dict[str, str] = field(default_factory=dict)
    endpoints: dict[str, str] = field(default_factory=dict, repr=False)
    tool_device: str | None = None
