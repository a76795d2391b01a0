"""`custom_judge`: ask, have the judge rate, and score."""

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
    Scores,
    Verdict,
    ask,
    stratified_shuffle,
)
from lm_eval_ext.benchmarks.custom import prompts, rating, similarity
from lm_eval_ext.benchmarks.custom.options import Options, Style
from lm_eval_ext.benchmarks.custom.questions import Item, read_items, read_responses
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.hub import model_folder


class Review(msgspec.Struct, frozen=True):
    judge: str
    # A digest of the judge's prompt. A rating holds only for that rubric, reference and answer.
    asked: str
    # None where it could not be read.
    rating: float | None
    said: list[str]


class Response(msgspec.Struct, frozen=True, omit_defaults=True):
    """The stored form of an answer."""

    text: str
    review: Review | None = None


class CustomExam(BenchmarkTask[Item]):
    lower_is_better = frozenset({"unrated"})

    def __init__(self, path: Path, options: Options) -> None:
        self._path = path
        self._options = options
        self._style = options.style
        self._rated_by: str | None = None
        self.items = stratified_shuffle(read_items(path))
        self.judge = options.chosen_judge()
        rows = [(item.id, item.reference) for item in self.items]
        wording = [prompts.OWN_OPENINGS, rating.RULES, rating.RUBRIC, rating.REQUEST, rating.REMINDERS]
        # There is no official wording for this to differ from.
        self.provenance = Provenance(digest(rows), digest(wording), official_data=False, official_wording=True)

    def settings(self) -> Mapping[str, Any]:
        # `rated_by` is no option on purpose: reading a results file must never load a model or call a server.
        options = self._options
        return {
            "style": self._style,
            "embedder": options.embedder,
            "rubric": options.rubric,
            "rated_by": self._rated_by,
        }

    def check(self) -> None:
        _ = self._embedder
        if self._style == "litgpt":
            prompts.litgpt_openings()

    def begin(self, items: Sequence[Item], setup: RunContext) -> None:
        self._style = self._style_for(setup)

    def converse(self, item: Item, setup: RunContext) -> Conversation[Answer]:
        reply = yield from ask(prompts.prompt(item.question, self._style_for(setup)))
        # A server can cut a reply inside a surrogate pair, which a local judge's tokenizer refuses.
        return msgspec.to_builtins(Response(reply.text.encode(errors="replace").decode().strip()))

    def review(self, item: Item, answer: Answer, setup: RunContext) -> Conversation[Answer]:
        _ = self._embedder  # Scoring needs it, and must not fail once the ratings are paid for.
        text = _response(item, answer).text
        prompt = rating.judge_prompt(item, text, self._options.rubric)
        value, said = (yield from rating.rate(prompt, text, setup)) if text else (0.0, [])
        return msgspec.to_builtins(Response(text, Review(setup.model_name, digest(prompt), value, said)))

    def score(self, items: Sequence[Item], answers: Sequence[Answer]) -> Scores:
        responses = [_response(item, answer) for item, answer in zip(items, answers, strict=True)]
        self._rated_by = self._one_judge(items, responses)
        texts, references = [response.text for response in responses], [item.reference for item in items]
        columns = {
            "exact_match": list(map(similarity.exact_match, texts, references)),
            "rouge_l": list(map(similarity.word_overlap, texts, references)),
        }
        if embedder := self._embedder:
            columns["similarity"] = similarity.closeness(texts, references, embedder)
        verdicts = [
            _verdict(item, response, dict(zip(columns, values, strict=True)))
            for item, response, *values in zip(items, responses, *columns.values(), strict=True)
        ]
        reviews = [response.review for response in responses if response.review]
        if not reviews:
            log.info("custom_judge has no judge, so its score is ROUGE-L. The option 'judge' names one.")
            return Scores(verdicts, details={"score_is": "rouge_l"})
        ratings = [review.rating for review in reviews if review.rating is not None]
        if unrated := len(reviews) - len(ratings):
            log.warning("The judge gave no readable rating for %d of %d answers. They score 0.", unrated, len(reviews))
        details = {
            "score_is": "rating",
            "mean_readable_rating": fmean(ratings) if ratings else None,
            "retried": sum(len(review.said) > 1 for review in reviews),
            "errors": dict(Counter(verdict.error for verdict in verdicts if verdict.error)),
        }
        return Scores(verdicts, {"unrated": unrated / len(reviews)}, details)

    def read_answers(self, path: Path) -> Mapping[str, Answer]:
        return {name: msgspec.to_builtins(Response(text)) for name, text in read_responses(path).items()}

    def _style_for(self, setup: RunContext) -> Style:
        return self._options.style or ("chat" if setup.chat_requested or setup.chat_api else "alpaca")

    @cached_property
    def _embedder(self) -> Path | None:
        model = similarity.EMBEDDERS.get(self._options.embedder)
        return model_folder(model, self._path.parent) if model else None

    def _one_judge(self, items: Sequence[Item], responses: Sequence[Response]) -> str | None:
        remedy = "Name a judge to rate them again."
        judges = {response.review.judge if response.review else None for response in responses}
        if len(judges) > 1:
            raise InputError(f"These answers were not all rated by the same judge. {remedy}")
        for item, response in zip(items, responses, strict=True):
            prompt = rating.judge_prompt(item, response.text, self._options.rubric) if response.review else ""
            if response.review and response.review.asked != digest(prompt):
                raise InputError(f"These answers were rated with another rubric, reference or text. {remedy}")
        return next(iter(judges), None)


def _response(item: Item, answer: Answer) -> Response:
    try:
        return msgspec.convert(answer, Response)
    except msgspec.ValidationError as error:
        raise InputError(f"The saved answer to item {item.id} is damaged ({error}).") from error


def _verdict(item: Item, response: Response, metrics: dict[str, float]) -> Verdict:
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
