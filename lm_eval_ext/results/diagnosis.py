"""Finds the signs that a task's score says more about a broken set-up than about the model."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from lm_eval_ext.api import Verdict
from lm_eval_ext.results.record import TaskRecord

# A saved answer that is an object keeps the model's replies under the first of these keys that it has.
REPLY_KEYS = ("messages", "content", "result", "text", "prediction")
# A reply chooses an option if its first line is a lone label, or starts with one as `(B)`, `B.` or `2)`.
_OPTION = re.compile(r"\s*(?:\(([0-9A-Za-z])\)|([0-9A-J])(?:[.):](?:\s|$)|[ \t]*(?:[\r\n]|$)))")


def diagnose(record: TaskRecord) -> list[str]:
    """Returns a message for each sign that the run is degenerate. Each gives the counts, and the likely remedy."""
    found = [*_lost_replies(record), *_blank_replies(record), *_no_tool_calls(record), *_same_option(record)]
    return found or list(_unreadable_replies(record))


def _lost_replies(record: TaskRecord) -> Iterator[str]:
    counts, items = record.replies, len(record.answers)
    if 2 * counts.get("too_long_items", 0) > items:
        yield (
            f"{counts['too_long_items']:,} of {items:,} items had a prompt that was too long for the model. "
            "Raise max_length in --model_args, or the server's context length."
        )
    if 2 * counts.get("refused_items", 0) > items:
        yield (
            f"The server refused {counts['refused_items']:,} of {items:,} items. "
            "Check its content filter, and that it supports what the task sends."
        )
    if 2 * counts.get("cut_off", 0) > counts.get("total", 0) > 0:
        limit = counts.get("max_tokens") or (record.signature.generation or {}).get("max_gen_toks")
        yield (
            f"{counts['cut_off']:,} of {counts['total']:,} replies were cut off"
            f"{f' at {limit} tokens' if limit else ''}. "
            "Raise max_gen_toks in --gen_kwargs, or thinking_tokens for a model that thinks."
            f"{_template_advice(record, ' If the model never stops, add --apply_chat_template.')}"
        )


def _blank_replies(record: TaskRecord) -> Iterator[str]:
    replies = [reply for answer in record.answers.values() for reply in _replies(answer)]
    blank = [reply for reply in replies if isinstance(reply, str) and not reply.strip()]
    if 2 * len(blank) > len(replies):
        line_feeds = 2 * sum("\n" in reply for reply in blank) > len(blank)
        one_token = record.signature.options.get("multi_choice_tokens") == 1
        yield (
            f"{len(blank):,} of {len(replies):,} replies were {'only a line feed' if line_feeds else 'empty'}."
            f"{_template_advice(record, ' A chat model needs --apply_chat_template.')}"
            " Check that no stop sequence or token limit ends the reply before its answer"
            f"{', as multi_choice_tokens=1 can' if one_token else ''}."
        )


def _no_tool_calls(record: TaskRecord) -> Iterator[str]:
    if record.benchmark == "bfcl":
        # Only the irrelevance tasks have `score_strict`, and there it is right to make no call.
        expected = any("score_strict" not in verdict.metrics for verdict in record.verdicts[:1])
        called = any(_made_call(verdict, record.answers.get(verdict.unit)) for verdict in record.verdicts)
    else:
        # In `custom_tools`, a turn has `right_tool` if its log has a call, and `valid` if the model tried one.
        expected = any("right_tool" in verdict.metrics for verdict in record.verdicts)
        called = any(verdict.parsed and "valid" in verdict.metrics for verdict in record.verdicts)
    if expected and not called:
        if record.signature.task.endswith(("_fc", "custom_tools")):
            remedy = "Check that the chat template or the server supports tools, and that it parses this model's calls."
        elif record.benchmark == "bfcl":
            remedy = "If it was trained for native function calling, run the task whose name ends in _fc."
        else:
            remedy = "If it was trained for native function calling, run custom_tools."
        yield f"The model never called a tool in a readable form, on {len(record.answers):,} items. {remedy}"


def _made_call(verdict: Verdict, answer: Any) -> bool:
    result = answer.get("result") if isinstance(answer, dict) else answer
    if isinstance(result, list) and result and all(isinstance(turn, list) for turn in result):
        # A turn has a second reply only if its first made a call. Other tools may save just the calls of a turn.
        return any(len(turn) > 1 for turn in result) or (verdict.score > 0 and len(result) > 1)
    return verdict.parsed and result not in ([], "[]") and verdict.error != "relevance_error:decoder_failed"


def _same_option(record: TaskRecord) -> Iterator[str]:
    scores = defaultdict(list)
    for verdict in record.verdicts:
        scores[verdict.unit].append(verdict.score)
    choices = [
        (option, item)
        for item, answer in record.answers.items()
        for reply in _replies(answer)
        if item in scores and (option := _option(reply))
    ]
    if not choices:
        return
    [(favourite, count)] = Counter(option for option, _ in choices).most_common(1)
    # The share must be beyond what guessing between two options gives once in a hundred runs.
    lopsided = count >= max(2 / 3 * len(choices), len(choices) / 2 + 2.33 * math.sqrt(len(choices)) / 2)
    # A model that is mostly right only follows the gold answers.
    if lopsided and fmean(fmean(scores[item]) for option, item in choices if option == favourite) <= 0.65:
        yield (
            f'The model chose option "{favourite}" on {count:,} of {len(choices):,} questions, '
            "so the score mostly tells how often that option is right. "
            f"Try {_template_advice(record, '--apply_chat_template or ')}a larger model."
        )


def _option(reply: Any) -> str | None:
    if isinstance(reply, int):
        # Under likelihood, the answer is the option's index.
        return str(reply + 1)
    found = _OPTION.match(reply) if isinstance(reply, str) else None
    return found and (found[1] or found[2])


def _unreadable_replies(record: TaskRecord) -> Iterator[str]:
    unparsed = sum(not verdict.parsed for verdict in record.verdicts)
    if 2 * unparsed > len(record.verdicts):
        yield (
            f"No answer could be read from {unparsed:,} of {len(record.verdicts):,} replies. "
            "Look at some with `lm-eval-ext report`."
            f"{_template_advice(record, ' A chat model needs --apply_chat_template.')}"
        )


def _template_advice(record: TaskRecord, advice: str) -> str:
    """Returns the advice if the run's prompts were plain text, and otherwise nothing."""
    return advice if record.signature.template == "none" else ""


def _replies(answer: Any) -> Iterator[Any]:
    """Yields each reply in a saved answer: a text, an option's index, a native call, or None for a missing one."""
    pending = [answer]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif not isinstance(value, dict):
            yield value
        elif "missing" in value:
            yield None
        elif value.get("role", "assistant") == "assistant":
            pending.append(next((value[key] for key in REPLY_KEYS if key in value), None))
