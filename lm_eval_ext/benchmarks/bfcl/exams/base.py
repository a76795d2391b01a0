"""What all categories share: their source, the model's way of writing calls, and saved results."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from lm_eval_ext.api import Answer, BenchmarkTask, Provenance, RunContext, Scores, Verdict, stratified_shuffle
from lm_eval_ext.benchmarks.bfcl import saved
from lm_eval_ext.benchmarks.bfcl.categories import SUFFIXES, Category, Mode
from lm_eval_ext.benchmarks.bfcl.checking.abstention import is_saved_error
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.data.corpus import Corpus
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, Question, content_digest
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import PROMPTED, Decoder, Dialect, best_native_format, readable
from lm_eval_ext.benchmarks.bfcl.options import Options, ReplyFormat
from lm_eval_ext.benchmarks.bfcl.prompts.chat import Channel
from lm_eval_ext.benchmarks.bfcl.prompts.tool_template import ToolTemplate
from lm_eval_ext.benchmarks.bfcl.prompts.wording import Wording
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.sources.source import Source

ItemT = TypeVar("ItemT", Question, Dialogue)

# An answer is `{"result": what upstream saves}`, with one of these under `missing` where there was no reply.
MISSING = {
    "too_long": "The conversation did not fit the model's context.",
    "cut_off": "The token limit came before any answer.",
    "search_failed": "The search service failed.",
    "too_deep": "The saved result is nested too deeply.",
}


class BfclExam(BenchmarkTask[ItemT]):
    channel: Channel
    # What a model writes when the prompt, and not its template, gives the format.
    prompted_format: ReplyFormat = "python"

    def __init__(self, category: Category, mode: Mode, source: Source, options: Options) -> None:
        self.category, self.mode, self.options = category, mode, options
        self.name = f"bfcl_{category.name}{SUFFIXES[mode]}"
        self.corpus = Corpus(source, v1=category.kind == "v1")
        self.items = stratified_shuffle(self.load(), lambda item: getattr(item, "scenario", None))
        self.wording = Wording(self.corpus)
        data = content_digest(self.all_data())
        self.provenance = Provenance(data, self.wording.digest, data == category.digest, self.wording.official)
        self.dialect = Dialect(options.reply_format or self.prompted_format, bool(options.underscore_to_dot))

    @abstractmethod
    def load(self) -> Sequence[ItemT]: ...

    @abstractmethod
    def verdicts(self, item: ItemT, answer: Answer) -> Iterator[Verdict]: ...

    def all_data(self) -> Sequence[ItemT]:
        return self.items

    @property
    def prompted(self) -> Decoder:
        return PROMPTED[self.category.language]

    def settings(self) -> Mapping[str, Any]:
        return {"reply_format": self.dialect.reply_format, "underscore_to_dot": self.dialect.underscore_to_dot}

    def check(self) -> None:
        _ = self.wording.texts

    def begin(self, items: Sequence[ItemT], setup: RunContext) -> None:
        if self.mode == "structured" and not setup.supports_grammar:
            raise InputError(f"{self.name} constrains its replies, which this model cannot. Use --model gaudi_hf.")
        self.channel = self._native_channel(setup) if self.mode == "fc" else self._prompt_channel(setup)
        self.dialect = self.channel.dialect

    def _prompt_channel(self, setup: RunContext) -> Channel:
        return Channel(self.wording, Dialect(self.prompted_format), api=setup.chat_api)

    def _native_channel(self, setup: RunContext) -> Channel:
        reply_format, underscores = self.options.reply_format, self.options.underscore_to_dot
        if setup.chat_api:
            dialect = Dialect(reply_format or "tool_calls", underscores is not False)
            return Channel(self.wording, dialect, native=True, api=True, lists_calls=True)
        template = ToolTemplate(setup.render) if setup.render else None
        if template is None or not template.shows_tools():
            problem = "has no chat template" if template is None else "has a chat template that ignores tools"
            raise InputError(f"{self.name} passes tools, and this model {problem}. Run {self.name[:-3]} instead.")
        if not (reply_format := reply_format or template.reply_format()):
            raise InputError(
                f"{self.name}: this chat template writes calls in none of the known formats. Set reply_format "
                f"(hermes, xlam, llama31, parsed or python), serve the model behind an API, or run {self.name[:-3]}."
            )
        dialect = Dialect(reply_format, bool(underscores))
        return Channel(self.wording, dialect, native=True, lists_calls=template.shows_calls())

    def read_answers(self, path: Path) -> Mapping[str, Answer]:
        rows = saved.read_results(saved.find_result_file(path, self.category), self.category)
        answers = {key: saved.answer_of(row) for key, row in rows.items()}
        steps = [step for answer in answers.values() for step in self.steps(answer)]
        noted = saved.recorded_dialect(next(iter(rows.values())))
        reply_format = self.options.reply_format or (noted and noted.reply_format)
        reply_format = reply_format or saved.work_out_format(path, steps, self.prompted, self.mode == "fc")
        underscores = self.options.underscore_to_dot
        if underscores is None:
            names = {function["name"] for item in self.items for function in item.functions}
            underscores = noted.underscore_to_dot if noted else saved.writes_underscores(steps, reply_format, names)
        self.dialect = Dialect(reply_format, underscores)
        if reply_format != "python" and not self.options.reply_format:
            log.info("%s: reading replies as %s, with underscore_to_dot=%s.", self.name, reply_format, underscores)
        return answers

    def steps(self, answer: Answer) -> list[Any]:
        """Every reply in an answer."""
        return [answer["result"]]

    def score(self, items: Sequence[ItemT], answers: Sequence[Answer]) -> Scores:
        verdicts = [verdict for pair in zip(items, answers, strict=True) for verdict in self.verdicts(*pair)]
        details: dict[str, Any] = {"errors": dict(Counter(v.error for v in verdicts if v.error).most_common())}
        if lost := sum(is_saved_error(answer.get("result")) and "missing" not in answer for answer in answers):
            details["saved_errors"] = lost
            log.warning("%s: %d saved results are errors of the run that made them.", self.name, lost)
        if 2 * sum(not verdict.parsed for verdict in verdicts) > len(verdicts):
            details |= self._better_format([step for answer in answers for step in self.steps(answer)])
        return Scores(verdicts, details=details)

    def _better_format(self, steps: Sequence[Any]) -> dict[str, str]:
        steps = steps[: saved.EVIDENCE]
        counts = dict([best_native_format(steps), ("python", readable(steps, "python", self.prompted))])
        best = max(counts, key=counts.__getitem__)
        if counts[best] <= 2 * readable(steps, self.dialect.reply_format, self.prompted):
            return {}
        log.warning(
            "%s: most replies do not decode as %s, and %d of the first %d do as %s. "
            "To read them so: lm-eval-ext score %s RUN --option reply_format=%s",
            *(self.name, self.dialect.reply_format, counts[best], len(steps), best, self.name, best),
        )
        return {"better_format": best}


def missing_failure(answer: Answer, turn: int | None = None) -> Failure | None:
    cause = answer.get("missing")
    return Failure(f"no_reply:{cause}", MISSING.get(cause, "There was no reply."), turn) if cause else None


def verdict(key: str, failure: Failure | None, result: Any, **fields: Any) -> Verdict:
    reply = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    if failure is None:
        return Verdict(key, 1.0, reply=reply, **fields)
    return Verdict(key, 0.0, error=failure.kind, reason=failure.reason, failed_turn=failure.turn, reply=reply, **fields)
