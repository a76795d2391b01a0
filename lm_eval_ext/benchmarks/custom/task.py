"""Puts the user's questions to the model, has the judge rate the answers, and scores them."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import msgspec

from lm_eval_ext.api import (
    Answer,
    BenchmarkTask,
    Conversation,
    Explanation,
    Prompt,
    Provenance,
    Review,
    RunContext,
    SavedAnswers,
    Scores,
    Settings,
    TaskSpec,
    Verdict,
    ask,
    judge_prompt,
    rate,
    rating,
    stratified_shuffle,
)
from lm_eval_ext.benchmarks.custom import choices, similarity
from lm_eval_ext.benchmarks.custom.options import CustomOptions, Metric
from lm_eval_ext.benchmarks.custom.questions import CustomItem, Layout
from lm_eval_ext.benchmarks.custom.tables import find_test_set
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.metrics.breakdown import row_names
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.hub import model_folder

METRICS = get_args(Metric)
# The signature's `rated_by` has this value until the judge has rated the answers.
NOT_RATED_YET = "not yet"
NO_CATEGORY = "no category"
_NOT_RATED = {"rated_by": None}
_NEEDS_EMBEDDER = "The metric 'similarity' needs the option 'embedder' to be 'multilingual' or 'english'."


class CustomAnswer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The stored form of an answer."""

    text: str
    review: Review | None = None


class CustomTask(BenchmarkTask[CustomItem]):
    """Scores an answer by the option that it chooses, or else by the judge's rating or the metric that was named."""

    supports_doc_to_text = True
    # The sentences that a subclass adds to the user's questions.
    wording: Any

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self._path = find_test_set(spec)
        self._options: CustomOptions = spec.options
        self.judge = self._options.chosen_judge()
        if self.judge and self._options.metric:
            raise InputError("The options 'judge' and 'metric' both say what the score is. Give one of them.")
        self.items = stratified_shuffle(self.layout(self._path).read_items(self._path, self._options))
        rows = [(item.id, item.reference) for item in self.items]
        wording = [self.wording, rating.RULES, rating.RUBRIC, rating.REQUEST, rating.REMINDERS]
        # There is no official wording for this to differ from.
        self.provenance = Provenance(digest(rows), digest(wording), official_data=False, official_wording=True)

    @abstractmethod
    def layout(self, path: Path) -> Layout:
        """Returns the fields of the file at `path`, and how they make a question."""

    @abstractmethod
    def prompt(self, item: CustomItem, context: RunContext) -> Prompt:
        """Returns what the tested model is asked."""

    def settings(self, context: RunContext | None) -> Settings:
        # The judge is not signed as the option `judge`, since a saved run's options are applied when it is read, and
        # reading must never load a model or call a server. `score` fills in `rated_by` from the ratings instead.
        options = self._options
        columns = {name: column for name, column in options.columns.items() if name != "system"}
        if any(item.question.system for item in self.items):
            columns["system"] = options.columns.get("system", "system")
        where = {"columns": columns, "sheet": options.sheet}
        return {
            "embedder": options.embedder,
            "rubric": options.rubric,
            "rated_by": options.metric or (NOT_RATED_YET if self.judge or context else None),
            **{name: value for name, value in where.items() if value},
        }

    def check(self, items: Sequence[CustomItem]) -> None:
        if self._options.of_saved_run:
            raise InputError("Only a saved run has 'rated_by'. Give the option 'judge' or 'metric'.")
        _ = self._embedder

    def check_scoring(self) -> None:
        if not (self.judge or self._options.metric or all(item.question.options for item in self.items)):
            raise self._needs_judge_or_metric()

    def converse(self, item: CustomItem, context: RunContext) -> Conversation[Answer]:
        reply = yield from ask(self.prompt(item, context))
        # A server can cut a reply inside a surrogate pair, which a local judge's tokenizer refuses.
        return msgspec.to_builtins(CustomAnswer(reply.text.encode(errors="replace").decode().strip()))

    def review(self, item: CustomItem, answer: Answer, context: RunContext) -> Conversation[Answer]:
        if item.question.options:
            return answer
        _ = self._embedder  # Scoring needs it, and must not fail once the ratings are paid for.
        text = _parse_answer(item, answer).text
        prompt = self._judge_prompt(item, text)
        review = (yield from rate(prompt, text, context)) if text else Review(context.model_name, digest(prompt), 0, [])
        return msgspec.to_builtins(CustomAnswer(text, review))

    def score(self, items: Sequence[CustomItem], answers: Sequence[Answer], settings: Settings) -> Scores:
        pairs = [(item, _parse_answer(item, answer)) for item, answer in zip(items, answers, strict=True)]
        written = [(item, response) for item, response in pairs if not item.question.options]
        scores = self._score_written(written, settings.get("rated_by")) if written else Scores([], {}, {}, _NOT_RATED)
        by_id = {verdict.id: verdict for verdict in scores.verdicts}
        verdicts = [by_id.get(item.id) or _choice_verdict(item, response.text) for item, response in pairs]
        if any(item.categories for item in items):
            labels = [item.categories or (NO_CATEGORY,) for item in items]
            rows = row_names(label for own in labels for label in own)
            for own, verdict in zip(labels, verdicts, strict=True):
                verdict.metrics.update({rows[label]: verdict.score for label in own if label in rows})
        return replace(scores, verdicts=verdicts)

    def read_answers(self, path: Path) -> SavedAnswers:
        texts = self.layout(path).read_responses(path, self._options)
        self.check_scoring()
        return SavedAnswers({name: msgspec.to_builtins(CustomAnswer(text)) for name, text in texts.items()})

    def _needs_judge_or_metric(self) -> InputError:
        return InputError(
            f"{self.spec.name} needs a judge to rate the answers, or the name of a metric to use as its score. Add "
            f"""'"judge": "ORG/MODEL"' or '"metric": "exact_match"' under "{self.spec.source.benchmark}" in """
            f"--metadata, or --option judge=ORG/MODEL to `lm-eval-ext score`. The metrics are {', '.join(METRICS)}. "
            "None of them can tell a right paraphrase from a contradiction."
        )

    def _score_written(self, pairs: Sequence[tuple[CustomItem, CustomAnswer]], rated_by: str | None) -> Scores:
        """Scores the answers to questions without options."""
        texts, references = [response.text for _, response in pairs], [item.reference for item, _ in pairs]
        columns = {
            "exact_match": list(map(similarity.exact_match, texts, references)),
            "rouge_l": list(map(similarity.word_overlap, texts, references)),
        }
        if embedder := self._embedder:
            columns["similarity"] = similarity.embedding_similarity(texts, references, embedder)
        reviews = [response.review for _, response in pairs if response.review]
        # ROUGE-L is signed as None, as stored runs have it, wherever no ratings could be taken for the score instead.
        metric = rated_by if rated_by in METRICS else None if reviews or rated_by else "rouge_l"
        if metric and metric not in columns:
            raise InputError(_NEEDS_EMBEDDER)
        if not metric and not reviews:
            raise self._needs_judge_or_metric()
        verdicts = [
            _written_verdict(item, response, dict(zip(columns, values, strict=True)), metric)
            for (item, response), *values in zip(pairs, *columns.values(), strict=True)
        ]
        if metric:
            signed = {"rated_by": metric} if reviews or metric != "rouge_l" else _NOT_RATED
            return Scores(verdicts, details={"score_is": metric}, settings=signed)
        judge = self._judge_of(pairs)
        ratings = [review.rating for review in reviews if review.rating is not None]
        if unrated := len(reviews) - len(ratings):
            log.warning("The judge gave no readable rating for %d of %d answers. They score 0.", unrated, len(reviews))
        details = {
            "score_is": "rating",
            "mean_readable_rating": fmean(ratings) if ratings else None,
            "retried": sum(len(review.said) > 1 for review in reviews),
            "errors": dict(Counter(verdict.error for verdict in verdicts if verdict.error)),
        }
        return Scores(verdicts, {"unrated": unrated / len(reviews)}, details, {"rated_by": judge})

    @cached_property
    def _embedder(self) -> Path | None:
        model = similarity.EMBEDDERS.get(self._options.embedder)
        if not model and self._options.metric == "similarity":
            raise InputError(_NEEDS_EMBEDDER)
        return model_folder(model, self._path.parent) if model else None

    def _judge_prompt(self, item: CustomItem, answer: str) -> str:
        return judge_prompt(str(item.question), item.reference, answer, self._options.rubric)

    def _judge_of(self, pairs: Sequence[tuple[CustomItem, CustomAnswer]]) -> str | None:
        """Returns the judge that rated the answers. Ratings that are mixed or out of date are refused."""
        remedy = "Name a judge to rate them again."
        judges = {response.review.judge if response.review else None for _, response in pairs}
        if len(judges) > 1:
            raise InputError(f"These answers were not all rated by the same judge. {remedy}")
        for item, response in pairs:
            if response.review and response.review.asked != digest(self._judge_prompt(item, response.text)):
                raise InputError(f"These answers were rated with another rubric, reference or text. {remedy}")
        return judges.pop()


def _parse_answer(item: CustomItem, answer: Answer) -> CustomAnswer:
    try:
        return msgspec.convert(answer, CustomAnswer)
    except msgspec.ValidationError as error:
        raise InputError(f"The saved answer to item {item.id} is damaged ({error}).") from error


def _written_verdict(
    item: CustomItem, response: CustomAnswer, metrics: dict[str, float], metric: str | None
) -> Verdict:
    review = None if metric else response.review
    error = None if response.text else "no_answer"
    if review and review.rating is None:
        error = "unreadable_rating" if review.said else "too_long_for_judge"
    return Verdict(
        item.id,
        (review.rating or 0) / 100 if review else metrics[str(metric)],
        metrics=metrics,
        parsed=error is None,
        error=error,
        reason=f"The judge said: {review.said[-1]}" if review and review.said else None,
        question=str(item.question),
        reply=response.text,
        gold=item.reference,
    )


def _choice_verdict(item: CustomItem, reply: str) -> Verdict:
    chosen = choices.chosen_option(reply, item.question.options, item.question.instruction)
    return Verdict(
        item.id,
        float(chosen == item.reference),
        parsed=chosen is not None,
        error=None if chosen == item.reference else "wrong_option" if chosen else "no_option" if reply else "no_answer",
        reason=f"The reply chooses {chosen or 'no single option'}.",
        question=str(item.question),
        reply=reply,
        gold=item.reference,
        explanation=Explanation(options=list(item.question.options)),
    )
