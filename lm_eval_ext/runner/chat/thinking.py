"""Thinking has its own token budget, and is taken out of the reply."""

from dataclasses import dataclass, replace
from typing import TypeAlias

from lm_eval_ext.api import Reply, Batches
from lm_eval_ext.runner.backends.request import Completion, Request

Exchange: TypeAlias = Batches[Request, Completion, Reply]


@dataclass(frozen=True)
class Marks:
    opener: str
    closer: str
    # What such models write between the closer and the answer.
    gap: str = ""


KNOWN = (
    Marks("<think>", "</think>", "\n\n"),
    Marks("[THINK]", "[/THINK]"),
    Marks("<|channel>thought", "<channel|>"),
    Marks("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant<|channel|>final<|message|>"),
)


def locally(request: Request, opening: str, prefill: str, budget: int, expected: Marks | None) -> Exchange:
    """`opening` is the context before any prefill, and `expected` are the marks that the model is known to use."""
    marks = expected if expected and opening.rstrip().endswith(expected.opener) else None
    thought = ""
    if marks is None:
        (first,) = yield [request]
        start = first.text.lstrip()
        marks = next((known for known in KNOWN if start.startswith(known.opener)), None)
        if marks is None and expected and start and first.cut_off and expected.opener.startswith(start):
            marks, start = expected, expected.opener  # The answer's budget was too short even for the opener.
        if marks is None:
            return _reply(first, expected)
        if marks.closer in start and not first.cut_off:
            return _reply(first, marks)
        opening, prefill, thought = request.context, "", start
    if marks.closer not in thought:
        free = {key: value for key, value in request.settings.items() if key not in ("json_schema", "grammar")}
        settings = {**free, "until": [marks.closer], "max_gen_toks": budget}
        (more,) = yield [replace(request, context=opening + thought, settings=settings)]
        if more.too_long and not thought:
            return Reply(too_long=True)
        thought += more.text
        if more.cut_off or more.too_long:
            return Reply(thinking=_bare(thought, marks), cut_off=True)
    thought = thought.partition(marks.closer)[0]
    (answer,) = yield [replace(request, context=opening + thought + marks.closer + marks.gap + prefill)]
    return Reply(answer.text, _bare(thought, marks), cut_off=answer.cut_off or answer.too_long)


def through_api(request: Request, budget: int) -> Exchange:
    """A chat API cannot continue a reply, so one that ran out while thinking is asked again with both budgets."""
    (first,) = yield [request]
    reply = _reply(first, None)
    if first.cut_off and (reply.thinking or not (first.text or first.tool_calls)):
        settings = {**request.settings, "max_gen_toks": request.settings["max_gen_toks"] + budget}
        (second,) = yield [replace(request, settings=settings)]
        if not second.too_long:
            return _reply(second, None)
    return reply


def _reply(completion: Completion, expected: Marks | None) -> Reply:
    text, thought, cut_off = completion.text, completion.thinking, completion.cut_off
    # A server's template may have opened the thinking, so that only the closer shows.
    for marks in filter(None, (expected, *KNOWN[:-1])):
        if marks.closer in text:
            before, _, after = text.rpartition(marks.closer)
            text, thought = after.lstrip().removeprefix(marks.gap), _bare(before, marks)
        elif marks.opener and text.lstrip().startswith(marks.opener):
            text, thought, cut_off = "", _bare(text, marks), True
    return Reply(text, thought, completion.tool_calls, cut_off=cut_off, too_long=completion.too_long)


def _bare(thought: str, marks: Marks) -> str:
    return thought.lstrip().removeprefix(marks.opener).strip() or marks.opener
