"""Puts the user's questions to the model, has the judge rate the answers, and scores them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from lm_eval_ext.api import (
    Answer,
    BenchmarkTask,
    Conversation,
    Provenance,
    RunContext,
    SavedAnswers,
    Scores,
    Settings,
    TaskSpec,
    Verdict,
    ask,
    stratified_shuffle,
)
from lm_eval_ext.benchmarks.custom import prompts, rating, similarity
from lm_eval_ext.benchmarks.custom.options import CustomOptions, PromptStyle
from lm_eval_ext.benchmarks.custom.questions import CustomItem, find_test_set, read_items, read_responses
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.hub import model_folder


class Review(msgspec.Struct, frozen=True):
    """The stored form of one rating."""

    judge: str
    # A digest of the judge's prompt. A rating holds only for that rubric, reference and answer.
    asked: str
    # The rating is None if none of the judge's replies could be read.
    rating: float | None
    # Every reply of the judge, in order.
    said: list[str]


class CustomAnswer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The stored form of an answer."""

    text: str
    review: Review | None = None


class CustomTask(BenchmarkTask[CustomItem]):
    """Scores each answer by the judge's rating, or by ROUGE-L if there is no judge."""

    supports_doc_to_text = True

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self._path = find_test_set(spec.source)
        self._options: CustomOptions = spec.options
        self.items = stratified_shuffle(read_items(self._path))
        self.judge = self._options.chosen_judge()
        rows = [(item.id, item.reference) for item in self.items]
        wording = [prompts.OWN_OPENINGS, rating.RULES, rating.RUBRIC, rating.REQUEST, rating.REMINDERS]
        # There is no official wording for this to differ from.
        self.provenance = Provenance(digest(rows), digest(wording), official_data=False, official_wording=True)

    def settings(self, context: RunContext | None) -> Settings:
        # The judge is not signed as the option `judge`, since a saved run's options are applied when it is read, and
        # reading must never load a model or call a server. `score` fills in `rated_by` from the ratings instead.
        options = self._options
        return {
            "style": self._style_for(context) if context else options.style,
            "embedder": options.embedder,
            "rubric": options.rubric,
            "rated_by": None,
        }

    def check(self, items: Sequence[CustomItem]) -> None:
        _ = self._embedder
        if self._options.style == "litgpt":
            prompts.litgpt_openings()

    def converse(self, item: CustomItem, context: RunContext) -> Conversation[Answer]:
        style = self._style_for(context)
        reply = yield from ask(
            prompts.verbatim_prompt(context.doc_to_text(self.doc(item)), style)
            if context.doc_to_text
            else prompts.prompt(item.question, style)
        )
        # A server can cut a reply inside a surrogate pair, which a local judge's tokenizer refuses.
        return msgspec.to_builtins(CustomAnswer(reply.text.encode(errors="replace").decode().strip()))

    def review(self, item: CustomItem, answer: Answer, context: RunContext) -> Conversation[Answer]:
        _ = self._embedder  # Scoring needs it, and must not fail once the ratings are paid for.
        text = _parse_answer(item, answer).text
        prompt = rating.judge_prompt(item, text, self._options.rubric)
        value, said = (yield from rating.rate(prompt, text, context)) if text else (0.0, [])
        return msgspec.to_builtins(CustomAnswer(text, Review(context.model_name, digest(prompt), value, said)))

    def score(self, items: Sequence[CustomItem], answers: Sequence[Answer], settings: Settings) -> Scores:
        responses = [_parse_answer(item, answer) for item, answer in zip(items, answers, strict=True)]
        rated_by = {"rated_by": self._judge_of(items, responses)}
        texts, references = [response.text for response in responses], [item.reference for item in items]
        columns = {
            "exact_match": list(map(similarity.exact_match, texts, references)),
            "rouge_l": list(map(similarity.word_overlap, texts, references)),
        }
        if embedder := self._embedder:
            columns["similarity"] = similarity.embedding_similarity(texts, references, embedder)
        verdicts = [
            _verdict(item, response, dict(zip(columns, values, strict=True)))
            for item, response, *values in zip(items, responses, *columns.values(), strict=True)
        ]
        reviews = [response.review for response in responses if response.review]
        if not reviews:
            log.info("custom_judge has no judge, so its score is ROUGE-L. The option 'judge' names one.")
            return Scores(verdicts, details={"score_is": "rouge_l"}, settings=rated_by)
        ratings = [review.rating for review in reviews if review.rating is not None]
        if unrated := len(reviews) - len(ratings):
            log.warning("The judge gave no readable rating for %d of %d answers. They score 0.", unrated, len(reviews))
        details = {
            "score_is": "rating",
            "mean_readable_rating": fmean(ratings) if ratings else None,
            "retried": sum(len(review.said) > 1 for review in reviews),
            "errors": dict(Counter(verdict.error for verdict in verdicts if verdict.error)),
        }
        return Scores(verdicts, {"unrated": unrated / len(reviews)}, details, rated_by)

    def read_answers(self, path: Path) -> SavedAnswers:
        texts = read_responses(path)
        return SavedAnswers({name: msgspec.to_builtins(CustomAnswer(text)) for name, text in texts.items()})

    def doc(self, item: CustomItem) -> Mapping[str, Any]:
        return {"instruction": item.question.instruction, "input": item.question.input, "output": item.reference}

    def _style_for(self, context: RunContext) -> PromptStyle:
        return self._options.style or ("chat" if context.chat_requested or context.chat_api else "alpaca")

    @cached_property
    def _embedder(self) -> Path | None:
        model = similarity.EMBEDDERS.get(self._options.embedder)
        return model_folder(model, self._path.parent) if model else None

    def _judge_of(self, items: Sequence[CustomItem], responses: Sequence[CustomAnswer]) -> str | None:
        """Returns the judge that rated the answers, if any. Ratings that are mixed or out of date are refused."""
        remedy = "Name a judge to rate them again."
        judges = {response.review.judge if response.review else None for response in responses}
        if len(judges) > 1:
            raise InputError(f"These answers were not all rated by the same judge. {remedy}")
        for item, response in zip(items, responses, strict=True):
            prompt = rating.judge_prompt(item, response.text, self._options.rubric) if response.review else ""
            if response.review and response.review.asked != digest(prompt):
                raise InputError(f"These answers were rated with another rubric, reference or text. {remedy}")
        return next(iter(judges), None)


def _parse_answer(item: CustomItem, answer: Answer) -> CustomAnswer:
    try:
        return msgspec.convert(answer, CustomAnswer)
    except msgspec.ValidationError as error:
        raise InputError(f"The saved answer to item {item.id} is damaged ({error}).") from error


def _verdict(item: CustomItem, response: CustomAnswer, metrics: dict[str, float]) -> Verdict:
    review = response.review
    error = None if response.text else "no_answer"
    if review and review.rating is None:
        error = "unreadable_rating" if review.said else "too_long_for_judge"
    return Verdict(
        item.id,
        (review.rating or 0) / 100 if review else metrics["rouge_l"],
        metrics=metrics,
        parsed=error is None,
        error=error,
        reason=f"The judge said: {review.said[-1]}" if review and review.said else None,
        question=str(item.question),
        reply=response.text,
        gold=item.reference,
    )
