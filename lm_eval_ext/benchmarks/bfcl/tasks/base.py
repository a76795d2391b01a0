"""What all BFCL tasks share: loading the data, choosing how calls are written, and reading upstream's results."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lm_eval_ext.api import (
    Answer,
    BenchmarkTask,
    Conversation,
    Explanation,
    Provenance,
    Reply,
    RunContext,
    SavedAnswers,
    Scores,
    Settings,
    TaskSpec,
    Turn,
    Verdict,
    stratified_shuffle,
)
from lm_eval_ext.api.conversation import UNKNOWN_CALL_FORMAT
from lm_eval_ext.benchmarks.bfcl import result_files
from lm_eval_ext.benchmarks.bfcl.checking.abstention import is_saved_error
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.data.corpus import Corpus
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, Question, content_digest
from lm_eval_ext.benchmarks.bfcl.data.validation import Function
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset
from lm_eval_ext.benchmarks.bfcl.decoding.as_written import upstream_format
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import (
    JSON_TEXT_FORMATS,
    PROMPT_DECODERS,
    Dialect,
    best_native_format,
    count_decodable,
)
from lm_eval_ext.benchmarks.bfcl.explanation import reply_text
from lm_eval_ext.benchmarks.bfcl.options import BfclOptions, ReplyFormat
from lm_eval_ext.benchmarks.bfcl.prompts.chat import CallProtocol
from lm_eval_ext.benchmarks.bfcl.prompts.wording import BfclWording
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.results.statistics import UPSTREAM
from lm_eval_ext.tool_calls.decoding import CallDecoder

ItemT = TypeVar("ItemT", Question, Dialogue)

# An answer is `{"result": what upstream saves}`. With the format `template`, `parsed` holds the same replies as the
# reply parser read them. `malformed` lists the turns in which a call was lost or unreadable.
# If there was no reply, the key `missing` names one of these causes.
MISSING_REASONS = {
    "too_long": "The conversation did not fit the model's context.",
    "cut_off": "The token limit came before any answer.",
    "refused": "The server refused the request.",
    "search_failed": "The search service failed.",
    "too_deep": "The saved result is nested too deeply.",
}


class BfclTask(BenchmarkTask[ItemT]):
    """One category in one mode. The dialect in which the model writes calls reaches `score` through the settings."""

    # The format that the prompt asks for, when the functions are not passed as tools.
    prompt_format: ReplyFormat = "python"
    # Scoring cannot run the task's calls again, so an answer keeps what they gave.
    keeps_tool_results = False
    # The verdict depends on comparing the model's strings with those of the gold answer.
    compares_strings = True

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.name = spec.name
        self.dataset: BfclDataset = spec.dataset
        self.options: BfclOptions = spec.options
        self.corpus = Corpus(spec.source, v1=self.dataset.kind == "v1")
        self.items = stratified_shuffle(self.load(), lambda item: getattr(item, "scenario", None))
        self.wording = BfclWording(self.corpus)
        data = content_digest(self.all_data())
        official = data == self.dataset.official_digest
        self.provenance = Provenance(data, self.wording.digest, official, self.wording.official)
        self.skipped = self.corpus.skipped
        # BFCL's leniency suits its own questions. In other people's it would take '-1050' for '10.50'.
        self.exact_strings = not official and spec.source.kind != "sample" and self.compares_strings

    @abstractmethod
    def load(self) -> Sequence[ItemT]:
        """Returns the items in the order of their file."""

    @abstractmethod
    def verdicts(self, item: ItemT, answer: Answer, dialect: Dialect) -> Iterator[Verdict]:
        """Scores the answer to one item."""

    def all_data(self) -> Sequence[ItemT]:
        """Returns everything that the digest of the data covers."""
        return self.items

    def replies(self, answer: Answer) -> list[Any]:
        """Returns every reply in an answer, as upstream's result files hold it."""
        return [answer["result"]]

    @property
    def prompt_decoder(self) -> CallDecoder:
        """The decoder for replies whose `reply_format` is `python`, which stands for the category's own language."""
        return PROMPT_DECODERS[self.dataset.language]

    def check(self, items: Sequence[ItemT]) -> None:
        _ = self.wording.texts

    def check_model(self, items: Sequence[ItemT], context: RunContext) -> None:
        if self.dataset.mode == "structured" and not context.supports_grammar:
            raise InputError(
                f"{self.name} constrains its replies, which this model cannot. Use gaudi_hf, vLLM or SGLang."
            )
        self.protocol(context)

    def settings(self, context: RunContext | None) -> Settings:
        known = self.options if context is None else self.protocol(context).dialect
        return {"reply_format": known.reply_format, "underscore_to_dot": known.underscore_to_dot}

    def prepare(self, items: Sequence[ItemT], context: RunContext) -> Conversation[Any]:
        """Returns the `CallProtocol` that all items share."""
        yield from ()
        return self.protocol(context)

    def protocol(self, context: RunContext) -> CallProtocol:
        """Returns how functions and calls pass between the task and this model, or raises `InputError`."""
        if self.dataset.mode != "fc":
            return CallProtocol(self.wording, Dialect(self.prompt_format), chat_api=context.chat_api)
        reply_format, underscores = self.options.reply_format, self.options.underscore_to_dot
        problem = context.why_no_tools()
        if problem and not (problem == UNKNOWN_CALL_FORMAT and reply_format not in (None, "template")):
            remedy = (
                "Set reply_format (hermes, xlam, llama31, parsed or python), or run"
                if problem == UNKNOWN_CALL_FORMAT
                else "Run"
            )
            raise InputError(
                f"{self.name} passes tools, and this model {problem}. {remedy} bfcl_{self.dataset.category} instead."
            )
        dialect = Dialect(
            reply_format or ("tool_calls" if context.chat_api else "template"),
            context.chat_api if underscores is None else underscores,
        )
        return CallProtocol(self.wording, dialect, passes_tools=True, chat_api=context.chat_api)

    def dialect(self, settings: Settings) -> Dialect:
        """Returns the dialect that a run's settings describe."""
        reply_format = settings.get("reply_format") or self.prompt_format
        return Dialect(reply_format, bool(settings.get("underscore_to_dot")), bool(settings.get("as_upstream")))

    def read_answers(self, path: Path) -> SavedAnswers:
        """Reads upstream's result file. The dialect comes from the options, else from the file or its replies."""
        file = result_files.find_result_file(path, self.dataset)
        rows = result_files.read_results(file, self.dataset, {item.id for item in self.items})
        answers = {key: result_files.answer_of(row, self.keeps_tool_results) for key, row in rows.items()}
        replies = [reply for answer in answers.values() for reply in self.replies(answer)]
        recorded = result_files.recorded_dialect(next(iter(rows.values())))
        reply_format = (
            self.options.reply_format
            or (recorded and recorded.reply_format)
            or result_files.detect_format(path, replies, self.prompt_decoder, self.dataset.mode == "fc")
        )
        underscores = self.options.underscore_to_dot
        if underscores is None and recorded:
            underscores = recorded.underscore_to_dot
        elif underscores is None:
            names = {function["name"] for item in self.items for function in item.functions}
            underscores = result_files.writes_underscores(replies, reply_format, names)
        if reply_format != "python" and not self.options.reply_format:
            log.info("%s: reading replies as %s, with underscore_to_dot=%s.", self.name, reply_format, underscores)
        return SavedAnswers(answers, {"reply_format": reply_format, "underscore_to_dot": underscores})

    def score(self, items: Sequence[ItemT], answers: Sequence[Answer], settings: Settings) -> Scores:
        dialect = self.dialect(settings)
        pairs = zip(items, answers, strict=True)
        verdicts = [verdict for item, answer in pairs for verdict in self._verdicts(item, answer, dialect)]
        details: dict[str, Any] = {"errors": dict(Counter(v.error for v in verdicts if v.error).most_common())}
        if lost := sum(is_saved_error(answer.get("result")) and "missing" not in answer for answer in answers):
            details["saved_errors"] = lost
            log.warning("%s: %d saved results are errors of the run that made them.", self.name, lost)
        if 2 * sum(not verdict.parsed for verdict in verdicts) > len(verdicts):
            replies = [reply for answer in answers for reply in self.replies(answer)]
            read = [reply for answer in answers for reply in self.replies(self.reading(answer, dialect)[0])]
            tried = slice(result_files.REPLIES_TO_TRY)
            decoded = count_decodable(read[tried], dialect.reply_format, self.prompt_decoder)
            details |= self._suggest_format(replies[tried], dialect.reply_format, decoded)
        rules = {"exact_strings": self.exact_strings, "finds_json_calls": dialect.reply_format in JSON_TEXT_FORMATS}
        return Scores(verdicts, details=details, settings={rule: True for rule, applies in rules.items() if applies})

    def reading(self, answer: Answer, dialect: Dialect) -> tuple[Answer, Dialect]:
        """Returns the answer with the replies to decode under `result`, and the dialect in which to decode them."""
        if dialect.reply_format != "template" or "parsed" not in answer:
            return answer, dialect
        parsed = {**answer, "result": answer["parsed"]}
        if not dialect.as_upstream:
            return parsed, dialect
        pairs = zip(self.replies(answer), self.replies(parsed), strict=False)
        known = next((upstream_format(written) for written, calls in pairs if isinstance(calls, list)), None)
        # Upstream leaves any other format to a server's parser.
        return (answer, replace(dialect, reply_format=known)) if known else (parsed, dialect)

    def _verdicts(self, item: ItemT, answer: Answer, dialect: Dialect) -> Iterable[Verdict]:
        """Returns the item's verdicts, with `score_upstream` wherever the pack's rules can depart from upstream's."""
        verdicts = list(self.verdicts(item, *self.reading(answer, dialect)))
        departs = (
            self.exact_strings or self.dataset.mode == "fc" or dialect.reply_format in ("template", *JSON_TEXT_FORMATS)
        )
        if dialect.as_upstream or not departs:
            return verdicts
        upstream = replace(dialect, as_upstream=True)
        others = (
            verdicts
            if self._reads_alike(answer, dialect, upstream)
            else self.verdicts(item, *self.reading(answer, upstream))
        )
        return [
            msgspec.structs.replace(own, metrics={**own.metrics, UPSTREAM: other.metrics.get(UPSTREAM, other.score)})
            for own, other in zip(verdicts, others, strict=True)
        ]

    def _reads_alike(self, answer: Answer, dialect: Dialect, upstream: Dialect) -> bool:
        """Returns True if upstream's verdict must be the same, which saves checking the answer twice."""
        if self.exact_strings or "parsed" in answer or "malformed" in answer:
            return False
        replies = self.replies(answer) if dialect.reply_format in JSON_TEXT_FORMATS else ()
        return all(upstream.executable_calls(reply) or not dialect.executable_calls(reply) for reply in replies)

    def _suggest_format(self, replies: Sequence[Any], used: ReplyFormat, decoded: int) -> dict[str, str]:
        """Warns if another format would decode over twice as many of the replies, and returns that as a detail."""
        as_prompted = count_decodable(replies, "python", self.prompt_decoder)
        counts = dict([best_native_format(replies), ("python", as_prompted)])
        best = max(counts, key=counts.__getitem__)
        if counts[best] <= 2 * decoded:
            return {}
        log.warning(
            "%s: most replies do not decode as %s, and %d of the first %d do as %s. "
            "To read them so: lm-eval-ext score %s RUN --option reply_format=%s",
            *(self.name, used, counts[best], len(replies), best, self.name, best),
        )
        return {"better_format": best}


def missing_cause(reply: Reply) -> str:
    """Returns the key of `MISSING_REASONS` for a reply that is `missing`."""
    return "too_long" if reply.too_long else "refused" if reply.refusal else "cut_off"


def malformed_failure(turn: int | None = None) -> Failure:
    return Failure("malformed_call", "It began a call that could not be read, or that the server dropped.", turn)


def missing_failure(answer: Answer, turn: int | None = None) -> Failure | None:
    """Returns the failure of an answer that lacks a reply, or None if the model replied."""
    cause = answer.get("missing")
    return Failure(f"no_reply:{cause}", MISSING_REASONS.get(cause, "There was no reply."), turn) if cause else None


def make_verdict(
    key: str,
    failure: Failure | None,
    result: Any,
    turns: list[Turn],
    functions: Sequence[Function],
    prompt_index: int | None = None,
    **fields: Any,
) -> Verdict:
    """Returns a verdict that scores 1 without a failure, and 0 with one."""
    difference = failure.difference if failure else None
    explanation = Explanation(turns, difference, list(functions), prompt_index=prompt_index)
    if failure:
        fields |= {"error": failure.kind, "reason": failure.reason, "failed_turn": failure.turn}
    return Verdict(key, float(not failure), reply=reply_text(result), explanation=explanation, **fields)
