"""Single-turn questions, each asked in 26 styles. One question is one item, so `--limit` keeps its styles together."""

import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.api import Answer, Conversation, RunContext, Scores, Verdict
from lm_eval_ext.benchmarks.bfcl import saved
from lm_eval_ext.benchmarks.bfcl.categories import CATEGORIES, Category
from lm_eval_ext.benchmarks.bfcl.checking.calls import CallChecker
from lm_eval_ext.benchmarks.bfcl.data.items import Question, read_questions
from lm_eval_ext.benchmarks.bfcl.decoding import markup
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Decoder, Dialect, repaired
from lm_eval_ext.benchmarks.bfcl.decoding.python import decode_python
from lm_eval_ext.benchmarks.bfcl.exams.single_turn import CallExam
from lm_eval_ext.benchmarks.bfcl.prompts.chat import Chat
from lm_eval_ext.benchmarks.bfcl.prompts.functions import with_notes
from lm_eval_ext.benchmarks.bfcl.prompts.system import STYLES, Style
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.results.statistics import by_part, estimate
from lm_eval_ext.sources.files import read_text

_DECODERS: dict[str, Decoder] = {
    "python": decode_python,
    "json": markup.decode_json,
    "verbose_xml": markup.decode_verbose_xml,
    "concise_xml": markup.decode_concise_xml,
}


class FormatExam(CallExam):
    """An answer holds one single-turn answer for each style, under upstream's id."""

    lower_is_better = frozenset({"max_delta_points", "std_points"})

    def load(self) -> Sequence[Question]:
        path = self.corpus.file(self.category.data_file)
        try:
            chosen = msgspec.json.decode(read_text(path), type=dict[str, list[str]])
        except msgspec.DecodeError as error:
            raise InputError(f"{path} must map each category to a list of its ids: {error}.") from None
        self.origins: dict[str, tuple[int, Category]] = {}
        questions: list[Question] = []
        for name, ids in chosen.items():
            origin = CATEGORIES.get(name)
            if not origin or origin.kind not in ("simple", "multiple", "parallel") or origin.language != "python":
                raise InputError(f"{path}: '{name}' is not a single-turn Python category with answers.")
            found = {question.id: question for question in read_questions(self.corpus, origin)}
            if strangers := set(ids) - found.keys():
                raise InputError(f"{path}: {origin.data_file} has no '{min(strangers)}'.")
            for key in filter(set(ids).__contains__, found):
                self.origins[key] = len(questions), origin
                questions.append(found[key])
        if not questions:
            raise InputError(f"{path} lists no ids.")
        return questions

    def styles(self, item: Question) -> dict[str, Style]:
        first = self.origins[item.id][0] * len(STYLES)
        numbered = enumerate(STYLES, first)
        return {f"format_sensitivity_{number}:{style.official_name}:{item.id}": style for number, style in numbered}

    def settings(self) -> Mapping[str, Any]:
        return {}

    def converse(self, item: Question, setup: RunContext) -> Conversation[Answer]:
        styles = self.styles(item)
        # Upstream adds the language note twice in this category.
        functions = with_notes(item.functions, "python", self.wording)
        replies = yield [Chat(self.channel, item.messages, functions, style=s).prompt() for s in styles.values()]
        return dict(zip(styles, map(self.answer, replies), strict=True))

    def read_answers(self, path: Path) -> Mapping[str, Answer]:
        rows = saved.read_results(saved.find_result_file(path, self.category), self.category)
        answers = {}
        for item in self.items:
            found = {key: saved.answer_of(rows.pop(key)) for key in self.styles(item) if key in rows}
            if len(found) == len(STYLES):
                answers[item.id] = found
            elif found:
                log.warning("%s has %d of its %d styles, and counts as unanswered.", item.id, len(found), len(STYLES))
        for key, row in rows.items():
            raise row.error(f"{self.name} has no item {json.dumps(key)}. Name the data it was run on: --data-dir.")
        return answers

    def steps(self, answer: Answer) -> list[Any]:
        return []  # Each style dictates its format, so there is none to work out.

    def verdicts(self, item: Question, answer: Answer) -> Iterator[Verdict]:
        checker = CallChecker(self.origins[item.id][1], item.functions)
        for key, style in self.styles(item).items():
            yield self.judged(key, item, answer[key], checker, _decoder(style), item=item.id, part=style.short_name)

    def score(self, items: Sequence[Question], answers: Sequence[Answer]) -> Scores:
        self.dialect = Dialect()
        scores = super().score(items, answers)
        points = [100 * estimate(verdicts).value for verdicts in by_part(scores.verdicts).values()]
        metrics = {"max_delta_points": max(points) - min(points), "std_points": statistics.stdev(points)}
        return replace(scores, metrics=metrics)


@cache
def _decoder(style: Style) -> Decoder:
    read = _DECODERS[style.reply]
    return repaired((lambda text: read(markup.inside(text, "TOOLCALL").strip())) if style.tagged else read)
