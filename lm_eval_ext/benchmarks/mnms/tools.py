"""The arguments and outputs of the 33 tools, which do not depend on the wording of the prompt."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from lm_eval_ext.metrics.plans.nodes import function_name

Type = Literal["text", "integer", "image", "audio", "object", "objects"]


@dataclass(frozen=True)
class Tool:
    kind: Literal["model", "operation", "service"]
    arguments: dict[str, Type]
    outputs: dict[str, Type]
    # The verifier allows only these tools to read this one's output.
    feeds: frozenset[str]


TOOLS = msgspec.yaml.decode(Path(__file__).with_name("tools.yaml").read_bytes(), type=dict[str, Tool])


FUNCTIONS = {function_name(name): name for name in TOOLS}
