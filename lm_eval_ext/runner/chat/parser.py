"""Parses a model's raw text into its thinking, its answer and its tool calls."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lm_eval_ext.api import Reply, ToolCall
from lm_eval_ext.runner.backends.request import Completion, Request
from lm_eval_ext.runner.chat.history import AS_WRITTEN
from lm_eval_ext.runner.chat.thinking_tags import ANSWER_TAGS, COMMON_TAGS, ThinkingTags
from lm_eval_ext.runner.chat.turns import USER, CallStyle, Turns
from lm_eval_ext.tool_calls.call_format import CallFormat, FoundCalls, parameter_schemas
from lm_eval_ext.tool_calls.calls import MAX_REPLY_CHARACTERS, Call, too_deep
from lm_eval_ext.tool_calls.framing import MARKER, pattern

# Some models think again after they have closed their thinking. Further rounds than these are left in the answer.
_MAX_THOUGHTS = 8


@dataclass(frozen=True)
class ReplyParser:
    """Reads replies in one model's framing."""

    # The tags that the model is known to think in.
    tags: ThinkingTags | None = None
    # What the model writes before a plain answer, and after it. The header is None if no template framed the prompt.
    header: str | None = None
    trailers: tuple[str, ...] = ()
    call_format: CallFormat | None = None
    # A tokenizer or processor that has a `response_template`.
    response_parser: Any = None
    without_special_tokens: Callable[[str], str] = str

    def framed_by(self, turns: Turns) -> "ReplyParser":
        """Returns a parser that also knows what this template puts around an answer."""
        header = turns.answer_header.rpartition(self.tags.closer)[2] if self.tags else turns.answer_header
        prompt = turns.renderer.probe([USER], turns.tools) if self.tags else ""
        opener, closer = next((pair for pair in ANSWER_TAGS if pair[1] in prompt), ("", ""))
        return replace(self, header=opener or header, trailers=(closer, turns.around_answer[1]))

    def opened_by(self, text: str) -> ThinkingTags | None:
        """Returns the tags of the thinking with which the text begins, if it does."""
        return next((tags for tags in self._known if tags.opener and text.lstrip().startswith(tags.opener)), None)

    def missing_framing(self, text: str) -> int:
        """Returns how many tokens a text may yet need to get past its framing, or 0 if it is past it."""
        start = text.lstrip()
        framings = (self.tags.opener if self.tags else "", (self.header or "").strip())
        begun = [framing for framing in framings if framing and framing.startswith(start)]
        return max(map(len, begun), default=0) if start or self.header is not None else 0

    def parse(self, completion: Completion, request: Request, continues: bool = False) -> Reply:
        """Returns the reply that a completion holds. With `continues`, its text goes on from a prefill."""
        local = isinstance(request.context, str)
        thought, text, finished = self._split(completion.text, request)
        after_thinking = completion.thinking or (local and self.tags and self._ends_thinking(request.context))
        # A server that takes out empty thinking leaves only the blank line after it.
        if not continues and (after_thinking or (not local and text.strip() and text.startswith("\n"))):
            text = text.lstrip()
        reply = Reply(
            thinking=completion.thinking or thought,
            tool_calls=completion.tool_calls,
            cut_off=completion.cut_off or not (finished or completion.refusal),
            too_long=completion.too_long,
            refusal=completion.refusal,
            malformed_call=completion.malformed_call,
            raw_text=text if local else "",
            provider_fields=completion.provider_fields,
        )
        header = None if continues else self._header.match(text)
        start = header.end() if header else 0
        if not (request.tools and local):
            return replace(reply, text=self.without_special_tokens(self._without_trailer(text[start:])))
        found = self._calls(text, start, request)
        words = self._without_trailer(found.words)
        return replace(
            reply,
            text=self.without_special_tokens(words if found.malformed else self._markers.sub("", words)).strip(),
            tool_calls=tuple(_tool_call(call, number) for number, call in enumerate(found.calls)),
            malformed_call=found.malformed or completion.malformed_call,
            provider_fields={AS_WRITTEN: self._without_trailer(text)} if found.calls else {},
        )

    def _split(self, text: str, request: Request) -> tuple[str, str, bool]:
        """Returns the thinking, all that follows it, and whether the thinking ended."""
        thoughts = []
        while tags := self.opened_by(text):
            thought, closed, text = text.partition(tags.closer)
            thoughts.append(tags.inside(thought))
            if not closed or len(thoughts) == _MAX_THOUGHTS:
                return "\n".join(thoughts).strip(), text, bool(closed)
            text = text.lstrip()
        # The opener may have been in the prompt.
        for tags in self._known:
            if tags.closer in text and not tags.ends_other_text and not self._in_a_call(tags.closer, text, request):
                thought, _, text = text.rpartition(tags.closer)
                thoughts.append(tags.inside(thought))
                text = text.lstrip()
        return "\n".join(thoughts).strip(), text, True

    def _in_a_call(self, closer: str, text: str, request: Request) -> bool:
        if not (request.tools and self.call_format):
            return False
        if closer in self.call_format.between + self.call_format.tail:
            return True
        calls = self.call_format.read(text, parameter_schemas(request.tools)).calls
        return sum(repr(call).count(closer) for call in calls) == text.count(closer)

    def _ends_thinking(self, context: str) -> bool:
        return any(context.rstrip().endswith((tags.closer, (tags.closer + tags.gap).rstrip())) for tags in self._known)

    def _calls(self, text: str, start: int, request: Request) -> FoundCalls:
        learned = self.call_format.read(text, parameter_schemas(request.tools), start) if self.call_format else None
        declared = self._declared_calls(text, request)
        if learned is None:
            return declared or FoundCalls([], text[start:])
        # transformers keeps only the last stretch of words, and passes over a call that it cannot read.
        if declared is None or declared.malformed or len(declared.calls) < max(len(learned.calls), 1):
            return learned
        return learned._replace(calls=declared.calls) if learned.calls or learned.malformed else declared

    def _declared_calls(self, text: str, request: Request) -> FoundCalls | None:
        """Returns what the tokenizer's `response_template` reads, or None if there is none."""
        if self.response_parser is None:
            return None
        unread = FoundCalls([], text, malformed=True)
        if len(text) > MAX_REPLY_CHARACTERS:
            return unread
        try:
            message = self.response_parser.parse_response(text, prefix=request.context, tools=list(request.tools))
            functions = [entry.get("function", entry) for entry in message.get("tool_calls") or ()]
            calls = [Call(str(function["name"]), dict(function["arguments"].items())) for function in functions]
        except Exception:  # A response template is a program, and may raise any error on text that does not fit it.
            return unread
        return unread if too_deep(calls) else FoundCalls(calls, message.get("content") or "")

    def _without_trailer(self, text: str) -> str:
        for trailer in reversed(self.trailers):
            beginnings = [trailer[: marker.end()].strip() for marker in MARKER.finditer(trailer)]
            if written := max(filter(text.rstrip().endswith, [trailer.strip(), *beginnings]), key=len, default=""):
                text = text.rstrip().removesuffix(written).rstrip()
        return text

    @cached_property
    def _known(self) -> list[ThinkingTags]:
        return [tags for tags in (self.tags, *COMMON_TAGS) if tags]

    @cached_property
    def _header(self) -> re.Pattern[str]:
        """Matches what opens an answer. A header that is a bare word must also end as the template's does."""
        headers = filter(str.strip, (*(tags.gap for tags in self._known), self.header or ""))
        choices = [
            pattern(text) + (r"\s*" if MARKER.search(text) else re.escape(text[len(text.rstrip()) :]))
            for text in headers
        ]
        if self.tags and self.header and self.header.isspace():  # It stands where thinking would.
            choices.append("")
        return re.compile(rf"\s*(?:{'|'.join(choices)})")

    @cached_property
    def _markers(self) -> re.Pattern[str]:
        """Matches each marker of the framing, with the role or channel if the template writes one after it."""
        framings = [self.header or "", *self.trailers]
        framings += [self.tags.closer, self.tags.gap] if self.tags else []
        framings += [self.call_format.head, self.call_format.between, self.call_format.tail] if self.call_format else []
        found = re.findall(rf"({MARKER.pattern})(\w?)", "\n".join(framings))
        pieces = {re.escape(marker) + (r"\w*" if word else "") for marker, word in found}
        return re.compile("|".join(sorted(pieces, reverse=True)))


def _tool_call(call: Call, number: int) -> ToolCall:
    # Half a surrogate pair stays escaped, since no file or tokenizer takes it.
    texts = (call.name, json.dumps(call.arguments, ensure_ascii=False))
    name, arguments = (text.encode(errors="backslashreplace").decode() for text in texts)
    return ToolCall(CallStyle().call_id(name, number), name, arguments)
