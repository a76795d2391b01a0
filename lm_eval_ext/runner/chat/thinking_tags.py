"""Finds the tags that a model puts around its thinking."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.api import Message
from lm_eval_ext.runner.chat.renderer import Renderer
from lm_eval_ext.runner.chat.turns import ANSWER, THOUGHT, CallStyle, Turns
from lm_eval_ext.tool_calls.framing import MARKER, common_start, from_last_marker
from lm_eval_ext.tool_calls.learning import PROBE_CALL, PROBE_TOOLS


@dataclass(frozen=True)
class ThinkingTags:
    # It is empty if only the closer is known. The model is then taken to think from its first token.
    opener: str
    closer: str
    # What such models write between the closer and the answer.
    gap: str = ""
    # The closer ends other text too, so that without the opener it is no sign of thinking.
    ends_other_text: bool = False

    def inside(self, thought: str) -> str:
        """Returns the thinking without its opener and the white space around it."""
        return thought.lstrip().removeprefix(self.opener).strip()


# These are read in any model's reply. An API does not show its template, and many templates never write thinking.
COMMON_TAGS = (
    ThinkingTags("<think>", "</think>", "\n\n"),
    ThinkingTags("[THINK]", "[/THINK]"),
    ThinkingTags("<|channel>thought", "<channel|>"),
    ThinkingTags("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant<|channel|>final<|message|>", True),
    ThinkingTags("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]", "\n"),
    ThinkingTags("<thinking>", "</thinking>"),
)
# Some templates ask the model in words to put one of these pairs around the answer that follows its thinking.
ANSWER_TAGS = (("<response>", "</response>"), ("<answer>", "</answer>"), ("", "[END FINAL RESPONSE]"))
# The keys under which templates look for a message's thinking.
THINKING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought", "tool_plan")


def find_tags(renderer: Renderer | None, end_token: str | None) -> ThinkingTags | None:
    """Returns the model's tags, or None if it is not known to think. `end_token` is the user's `think_end_token`."""
    own = (_declared(renderer) or _learned(renderer)) if renderer else None
    if end_token:
        known = (tags for tags in (*COMMON_TAGS, own) if tags and tags.closer == end_token)
        return next(known, ThinkingTags("", end_token))
    if own:
        return next((tags for tags in COMMON_TAGS if tags.closer == own.closer and tags.opener in own.opener), own)
    text = str(renderer.text) if renderer else ""
    # An opener that is a sentence shows in the model's replies alone.
    return next(
        (tags for tags in COMMON_TAGS if (tags.opener if MARKER.match(tags.opener) else tags.closer) in text), None
    )


def _declared(renderer: Renderer) -> ThinkingTags | None:
    fields = renderer.response_parser.response_template.get("fields", {}) if renderer.response_parser else {}
    field: Mapping[str, Any] = next((fields[key] for key in THINKING_KEYS if key in fields), {})
    opener, closer = field.get("open"), field.get("close")
    return ThinkingTags(opener.strip(), closer.strip()) if isinstance(opener, str) and isinstance(closer, str) else None


def _learned(renderer: Renderer) -> ThinkingTags | None:
    for turns in (Turns(renderer), Turns(renderer, PROBE_TOOLS)):
        for message in _thinking_messages(with_call=bool(turns.tools)):
            before, found, after = turns.turn(message, **_switched(turns, True)).partition(THOUGHT)
            framing, answered, _ = after.partition(ANSWER)
            closer = MARKER.match(framing.lstrip())
            if found and closer and (opener := _opener(turns, before, closer[0])):
                gap = framing.lstrip().removeprefix(closer[0]) if answered else ""
                return ThinkingTags(opener, closer[0], gap, closer[0] in turns.around_answer[1])
    return None


def _switched(turns: Turns, on: bool) -> dict[str, bool]:
    """Returns the variables that switch thinking. A processor warns of any that its template does not use."""
    text = str(turns.renderer.text)
    return dict.fromkeys(re.findall(r"\benable_thinking\b|(?:(?<=if )|(?<=if not ))thinking\b", text), on)


def _thinking_messages(with_call: bool) -> Iterator[Message]:
    thinking = dict.fromkeys(THINKING_KEYS, THOUGHT)
    if with_call:  # Some templates keep only the thinking that led to a call.
        yield CallStyle().message([PROBE_CALL]) | thinking
        return
    yield {"role": "assistant", "content": ANSWER, **thinking}
    parts = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": ANSWER}]
    yield {"role": "assistant", "content": parts}
    blocks = [{"type": "thoughts", "text": THOUGHT}, {"type": "response", "text": ANSWER}]
    yield {"role": "assistant", "content": {"blocks": blocks}}


def _opener(turns: Turns, before: str, closer: str) -> str:
    prompt = turns.prompt(**_switched(turns, True))
    header = common_start(*filter(None, (before, prompt, turns.prompt(**_switched(turns, False)))))
    if header == prompt and before.startswith(header) and before.removeprefix(header).strip():
        return _tag_or_nothing(before.removeprefix(header).strip())
    header = common_start(header, turns.around_answer[0] or header)
    # Some templates open the thinking only in the prompt, and others open it in every turn.
    in_prompt = prompt.removeprefix(header).partition(closer)[0].strip()
    return _tag_or_nothing(before.removeprefix(header).strip() or in_prompt or from_last_marker(header).strip())


def _tag_or_nothing(opener: str) -> str:
    """A template that prints a list of parts as it is has no tags."""
    return "" if "'" in opener or '"type"' in opener else opener
