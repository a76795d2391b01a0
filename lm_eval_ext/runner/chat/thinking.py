"""Asks for a reply in as many requests as it takes to give the thinking a token budget of its own."""

from dataclasses import replace
from typing import Any, TypeAlias

from lm_eval_ext.api import Batches, Reply
from lm_eval_ext.runner.backends.constraints import unconstrained
from lm_eval_ext.runner.backends.request import Completion, Request
from lm_eval_ext.runner.chat.parser import ReplyParser
from lm_eval_ext.runner.chat.thinking_tags import ThinkingTags

Exchange: TypeAlias = Batches[Request, Completion, Reply]


def reply_from_text_model(request: Request, opening: str, prefill: str, budget: int, parser: ReplyParser) -> Exchange:
    """Asks for the thinking and then for the answer, each with its own token limit, and returns the reply.

    `opening` is the context before any prefill.
    """
    if parser.tags and opening.rstrip().endswith(parser.tags.opener):
        return (yield from _think(request, opening, "", prefill, budget, parser.tags, parser))
    (first,) = yield [request]
    if first.cut_off and (room := parser.missing_framing(first.text)):
        (longer,) = yield [_with_settings(request, max_gen_toks=request.settings["max_gen_toks"] + room)]
        first = first if longer.too_long else longer
    tags = parser.opened_by(first.text)
    if tags is None or (tags.closer in first.text and not first.cut_off):
        return parser.parse(first, request, continues=bool(prefill))
    return (yield from _think(request, request.context, first.text, "", budget, tags, parser))


def _think(
    request: Request, opening: str, begun: str, prefill: str, budget: int, tags: ThinkingTags, parser: ReplyParser
) -> Exchange:
    """Lets the model finish the thinking that it or the prompt has begun, and then asks for the answer."""
    thought = begun
    free = replace(request, settings=unconstrained(request.settings))
    if tags.closer not in thought:
        (more,) = yield [_with_settings(free, opening + thought, until=[tags.closer], max_gen_toks=budget)]
        if more.refusal or (more.too_long and not thought):
            return Reply(too_long=more.too_long, refusal=more.refusal)
        thought += more.text
        if more.cut_off or more.too_long:
            return Reply(thinking=tags.inside(thought), cut_off=True)
    thought = thought.partition(tags.closer)[0]
    # A gap that opens the answer's own channel would keep the model from calling a tool.
    may_call = request.tools and not prefill and free.settings == request.settings
    gap = "" if may_call and tags.gap.strip() else tags.gap
    asked = replace(request, context=opening + thought + tags.closer + gap + prefill)
    (answer,) = yield [asked]
    if not (begun or prefill or answer.text.strip() or answer.cut_off or answer.too_long) and thought.strip():
        # A stop string hides whether the model wrote the closer. If it ends its turn there, it skipped the thinking.
        (ending,) = yield [_with_settings(free, opening + thought, until=[], max_gen_toks=len(tags.closer))]
        if not (ending.text.strip() or ending.cut_off or ending.too_long or ending.refusal):
            asked, answer, thought = replace(request, context=opening + tags.closer), Completion(thought), ""
    answer = replace(answer, thinking=tags.inside(thought), cut_off=answer.cut_off or answer.too_long, too_long=False)
    return parser.parse(answer, asked, continues=bool(prefill))


def reply_from_chat_api(request: Request, budget: int, parser: ReplyParser) -> Exchange:
    """A chat API cannot continue a reply, so one that ran out while thinking is asked again with both budgets."""
    (first,) = yield [request]
    reply = parser.parse(first, request)
    if not first.cut_off or first.refusal:
        return reply
    # The server's template may have opened the thinking, so that nothing shows it before its closer.
    may_be_thinking = parser.tags and not (first.thinking or first.tool_calls or parser.tags.closer in first.text)
    if may_be_thinking:
        reply = replace(reply, text="", thinking=reply.thinking or reply.text)
    if reply.thinking or not (reply.text or reply.tool_calls) or parser.missing_framing(first.text):
        (second,) = yield [_with_settings(request, max_gen_toks=request.settings["max_gen_toks"] + budget)]
        unfinished = may_be_thinking and parser.tags and second.cut_off and parser.tags.closer not in second.text
        if not (second.too_long or unfinished):
            return parser.parse(second, request)
    return reply


def _with_settings(request: Request, context: str | None = None, **settings: Any) -> Request:
    return replace(request, context=context or request.context, settings={**request.settings, **settings})
