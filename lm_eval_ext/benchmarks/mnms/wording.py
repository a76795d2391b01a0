"""The sentences of prompts and feedback. They are upstream's if the source holds its files, else the pack's own."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.benchmarks.mnms import official
from lm_eval_ext.benchmarks.mnms.tools import TOOLS
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.source import Source
from lm_eval_ext.sources.wording import Literals

# Each phrase joins one or more of upstream's literals, which are named by the start of their SHA-256.
# A phrase's placeholders are in upstream's order, which `own_wording.yaml` shows.
PHRASES = {
    "tools": "4656a28d",
    "json_tool": "719a07b5",
    "tool_inputs": "5b786823",
    "tool_outputs": "42c6e602",
    "code_tool": "0af6b4e0",
    "json_goal": "e956154e 102a49fb",
    "step_goal": "16f95025 d60a6bea",
    "code_goal": "b3e3e8d3",
    "json_rules": "7a751f72 c52228e2 d22bd68e 8472757d",
    "step_rules": "7a751f72 0f06b6f1 d22bd68e 8472757d",
    "code_rules": "7a751f72 a67b1c64 88ddc1cf 8472757d",
    "example": "2600dae1",
    "step_example": "c26da664",
    "thought": "16195ef3",
    "first": "a151ceb1",
    "after": "93aba9ab",
    "action": "bc56249b",
    "observation": "b7313394",
    "json_request": "7e64bcd7",
    "step_request": "b5844eab",
    "code_request": "79630851",
    "json_answer": "9479bc38",
    "step_answer": "3580469d",
    "code_answer": "b95ec808",
    "step_feedback": "5b7d0d79",
    "next_step": "3a5dde17",
    "retry": "9ffbea6f",
    "retry_json": "f54595d6 f4ff9be2 f26a7e36",
    "retry_part": "42150f13",
    "parsed": "a3e6b606",
    "bad_json": "4562ac9c",
    "no_fence": "494348e6",
    "empty_program": "99fb2db2",
    "exception": "3140f8e9",
    "verified": "61641aed",
    "arguments_of": "49f80355",
    "unknown_tool": "e40cf856",
    "arg_count": "802b7324",
    "arg_missing": "a8a3e2e5",
    "arg_extra": "5a0136d5",
    "bad_edge": "c847b5f6 c4848ec5",
    "bad_ref_format": "d097df01",
    "bad_ref_key": "7061594d",
    "no_ref_key": "8a74ccdc",
    "executed": "3a0ddf52",
    "not_executed": "cdfaa31f",
}
OFFICIAL_DIGEST = "ff8c1a0df3fed810"


@dataclass(frozen=True)
class Description:
    """What the prompt says about one tool."""

    summary: str
    inputs: list[str] | None = None
    outputs: list[str] | None = None


@dataclass(frozen=True)
class Example:
    """A few-shot example: a request and the plan that serves it."""

    user_request: str
    # In step-by-step examples, every node but the last has an `output`.
    nodes: list[dict[str, Any]]


@dataclass(frozen=True)
class PlanningWording:
    """All the fixed text of the prompts and the feedback."""

    system: str
    phrases: dict[str, str]
    tools: dict[str, Description]
    examples: list[Example]
    step_examples: list[Example]

    def say(self, phrase: str, *values: object) -> str:
        """Returns the named phrase with its placeholders filled."""
        return self.phrases[phrase].format(*values)

    @property
    def digest(self) -> str:
        return digest(msgspec.to_builtins(self))


def own_wording() -> PlanningWording:
    return msgspec.yaml.decode(Path(__file__).with_name("own_wording.yaml").read_bytes(), type=PlanningWording)


def read_wording(source: Source) -> PlanningWording:
    """Returns upstream's wording if the source holds its files, and otherwise the pack's own."""
    root = source.root.parent if source.root.is_file() else source.root
    if source.kind == "official":
        official.download_wording(root)
    if not any((root / pin.path).is_file() for pin in (official.CONSTANTS, *official.SENTENCES)):
        return own_wording()
    wording = _upstream_wording(root)
    agent = root / official.AGENT.path
    if not agent.is_file():
        log.warning(
            "m&ms is sent with the pack's own system message. For upstream's, save %s as %s", official.AGENT.url, agent
        )
        return wording
    return replace(wording, system=Literals(agent).assigned_to("DEFAULT_SYSTEM_MESSAGE"))


def _upstream_wording(root: Path) -> PlanningWording:
    literals = Literals(*(root / pin.path for pin in official.SENTENCES))
    constants = root / official.CONSTANTS.path
    facts, *examples = map(Literals(constants).assigned_to, ["TOOL_METADATA", "DEMO_EXAMPLES", "REACT_DEMO_EXAMPLES"])
    try:
        phrases = {name: "".join(map(literals.template, keys.split())) for name, keys in PHRASES.items()}
        tools = {
            name: Description(facts[name]["description"], facts[name]["input"]["desc"], facts[name]["output"]["desc"])
            for name in TOOLS
        }
        return PlanningWording(own_wording().system, phrases, tools, *msgspec.convert(examples, list[list[Example]]))
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        raise InputError(
            f"The wording in {constants.parent} is not that of {official.REPOSITORY} at {official.COMMIT[:7]}. "
            "Restore its files, or remove them to use the pack's own wording."
        ) from error
