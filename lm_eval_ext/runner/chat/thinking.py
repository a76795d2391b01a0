"""Parses a model's raw text into its thinking and its answer, and gives the thinking a token budget of its own."""

from dataclasses import dataclass, replace
from typing import TypeAlias

from lm_eval_ext.api import Batches, Reply
from lm_eval_ext.runner.backends.request import Completion, Request

Exchange: TypeAlias = Batches[Request, Completion, Reply]


@dataclass(frozen=True)
class ThinkingTags:
    opener: str
    closer: str
    # What such models write between the closer and the answer.
    gap: str = ""


KNOWN_TAGS = (
    ThinkingTags("<think>", "</think>", "\n\n"),
    ThinkingTags("[THINK]", "[/THINK]"),
    ThinkingTags("<|channel>thought", "<channel|>"),
    ThinkingTags("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant<|channel|>final<|message|>"),
)


def reply_from_text_model(
    request: Request, opening: str, prefill: str, budget: int, expected: ThinkingTags | None
) -> Exchange:
    """Asks for the thinking and then for the answer, each with its own token limit, and returns the reply.

    `opening` is the context before any prefill, and `expected` are the tags that the model is known to use.
    """
    tags = expected if expected and opening.rstrip().endswith(expected.opener) else None
    thought = ""
    if tags is None:
        (first,) = yield [request]
        start = first.text.lstrip()
        tags = next((known for known in KNOWN_TAGS if start.startswith(known.opener)), None)
        if tags is None and expected and start and first.cut_off and expected.opener.startswith(start):
            tags, start = expected, expected.opener  # The answer's budget was too short even for the opener.
        if tags is None:
            return parse_reply(first, expected)
        if tags.closer in start and not first.cut_off:
            return parse_reply(first, tags)
        opening, prefill, thought = request.context, "", start
    if tags.closer not in thought:
        free = {key: value for key, value in request.settings.items() if key not in ("json_schema", "grammar")}
        settings = {**free, "until": [tags.closer], "max_gen_toks": budget}
        (more,) = yield [replace(request, context=opening + thought, settings=settings)]
        if more.too_long and not thought:
            return Reply(too_long=True)
        thought += more.text
        if more.cut_off or more.too_long:
            return Reply(thinking=_bare(thought, tags), cut_off=True)
    thought = thought.partition(tags.closer)[0]
    (answer,) = yield [replace(request, context=opening + thought + tags.closer + tags.gap + prefill)]
    return Reply(answer.text, _bare(thought, tags), cut_off=answer.cut_off or answer.too_long)


def reply_from_chat_api(request: Request, budget: int) -> Exchange:
    """A chat API cannot continue a reply, so one that ran out while thinking is asked again with both budgets."""
    (first,) = yield [request]
    reply = parse_reply(first, None)
    if first.cut_off and (reply.thinking or not (first.text or first.tool_calls)):
        settings = {**request.settings, "max_gen_toks": request.settings["max_gen_toks"] + budget}
        (second,) = yield [replace(request, settings=settings)]
        if not second.too_long:
            return parse_reply(second, None)
    return reply


def parse_reply(completion: Completion, expected: ThinkingTags | None) -> Reply:
    """Returns the reply that a completion holds, with its thinking taken out of the text."""
    text, thought, cut_off = completion.text, completion.thinking, completion.cut_off
    # A server's template may have opened the thinking, so that only the closer shows.
    for tags in filter(None, (expected, *KNOWN_TAGS[:-1])):
        if tags.closer in text:
            before, _, after = text.rpartition(tags.closer)
            text, thought = after.lstrip().removeprefix(tags.gap), _bare(before, tags)
        elif tags.opener and text.lstrip().startswith(tags.opener):
            text, thought, cut_off = "", _bare(text, tags), True
    return Reply(text, thought, completion.tool_calls, cut_off=cut_off, too_long=completion.too_long)


def _bare(thought: str, tags: ThinkingTags) -> str:
    return thought.lstrip().removeprefix(tags.opener).strip() or tags.opener
