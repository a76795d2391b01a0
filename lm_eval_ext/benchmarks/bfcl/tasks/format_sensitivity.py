"""The format sensitivity task, which asks single-turn questions in 26 styles of prompt and reply."""

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lm_eval_ext.api import Answer, Conversation, RunContext, SavedAnswers, Scores, Settings, Verdict
from lm_eval_ext.benchmarks.bfcl import result_files
from lm_eval_ext.benchmarks.bfcl.data.items import Question, read_questions
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset, prompt_mode_tasks
from lm_eval_ext.benchmarks.bfcl.decoding import markup
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.decoding.python import decode_python
from lm_eval_ext.benchmarks.bfcl.prompts.chat import CallProtocol, ChatHistory
from lm_eval_ext.benchmarks.bfcl.prompts.functions import with_language_notes
from lm_eval_ext.benchmarks.bfcl.prompts.system import STYLES, PromptStyle
from lm_eval_ext.benchmarks.bfcl.tasks.single_turn import SingleTurnTask
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.results.statistics import by_part, estimate
from lm_eval_ext.sources.files import read_text
from lm_eval_ext.tool_calls.decoding import CallDecoder, decode_within_limits, with_bracket_repair

_DECODERS: dict[str, CallDecoder] = {
    "python": decode_python,
    "json": markup.decode_json,
    "verbose_xml": markup.decode_verbose_xml,
    "concise_xml": markup.decode_concise_xml,
}


class _QuestionOrigin(NamedTuple):
    question: Question
    # The question's position among the selected ones, from which upstream numbers its styles.
    position: int
    dataset: BfclDataset


class FormatSensitivityTask(SingleTurnTask):
    """One question is one item, so `--limit` keeps its styles together. An answer has an entry for each style."""

    def load(self) -> Sequence[Question]:
        return [origin.question for origin in self._origins.values()]

    @cached_property
    def _origins(self) -> dict[str, _QuestionOrigin]:
        """The questions that the data file selects from other categories, by id."""
        path = self.corpus.file(self.dataset.data_file)
        try:
            chosen = msgspec.json.decode(read_text(path), type=dict[str, list[str]])
        except msgspec.DecodeError as error:
            raise InputError(f"{path} must map each category to a list of its ids: {error}.") from None
        origins: dict[str, _QuestionOrigin] = {}
        tasks = prompt_mode_tasks()
        for name, ids in chosen.items():
            origin = tasks[name].dataset if name in tasks else None
            if not origin or origin.kind not in ("simple", "multiple", "parallel") or origin.language != "python":
                raise InputError(f"{path}: '{name}' is not a single-turn Python category with answers.")
            found = {question.id: question for question in read_questions(self.corpus, origin)}
            if unknown := set(ids) - found.keys():
                raise InputError(f"{path}: {origin.data_file} has no '{min(unknown)}'.")
            for key in filter(set(ids).__contains__, found):
                origins[key] = _QuestionOrigin(found[key], len(origins), origin)
        if not origins:
            raise InputError(f"{path} lists no ids.")
        return origins

    def origin(self, item: Question) -> BfclDataset:
        return self._origins[item.id].dataset

    def styles(self, item: Question) -> dict[str, PromptStyle]:
        """Returns the styles, by the id that upstream gives the item in each."""
        first = self._origins[item.id].position * len(STYLES)
        numbered = enumerate(STYLES, first)
        return {f"format_sensitivity_{number}:{style.official_name}:{item.id}": style for number, style in numbered}

    def settings(self, context: RunContext | None) -> Settings:
        return {}

    def converse(self, item: Question, context: RunContext) -> Conversation[Answer]:
        protocol: CallProtocol = context.prepared
        styles = self.styles(item)
        # Upstream adds the language note twice in this category.
        functions = with_language_notes(item.functions, "python", self.wording)
        replies = yield [ChatHistory(protocol, item.messages, functions, style=s).prompt() for s in styles.values()]
        return {key: self.answer(reply, protocol) for key, reply in zip(styles, replies, strict=True)}

    def read_answers(self, path: Path) -> SavedAnswers:
        rows = result_files.read_results(result_files.find_result_file(path, self.dataset), self.dataset)
        answers = {}
        for item in self.items:
            found = {key: result_files.answer_of(rows.pop(key)) for key in self.styles(item) if key in rows}
            if len(found) == len(STYLES):
                answers[item.id] = found
            elif found:
                log.warning("%s has %d of its %d styles, and counts as unanswered.", item.id, len(found), len(STYLES))
        for key, row in rows.items():
            raise row.error(f"{self.name} has no item {json.dumps(key)}. Name the data it was run on: --data-dir.")
        return SavedAnswers(answers)

    def replies(self, answer: Answer) -> list[Any]:
        return []  # Each style dictates its format, so none has to be detected.

    def verdicts(self, item: Question, answer: Answer, dialect: Dialect) -> Iterator[Verdict]:
        for index, (key, style) in enumerate(self.styles(item).items()):
            yield self.check_reply(
                key,
                item,
                answer[key],
                dialect,
                _decoder(style),
                item=item.id,
                part=style.short_name,
                prompt_index=index,
            )

    def score(self, items: Sequence[Question], answers: Sequence[Answer], settings: Settings) -> Scores:
        scores = super().score(items, answers, settings)
        points = [100 * estimate(verdicts).value for verdicts in by_part(scores.verdicts).values()]
        metrics = {"max_delta_points": max(points) - min(points), "std_points": statistics.stdev(points)}
        return replace(scores, metrics=metrics)


@cache
def _decoder(style: PromptStyle) -> CallDecoder:
    read = _DECODERS[style.reply]
    decoder = (lambda text: read(markup.inside(text, "TOOLCALL").strip())) if style.tagged else read
    return partial(decode_within_limits, with_bracket_repair(decoder))
