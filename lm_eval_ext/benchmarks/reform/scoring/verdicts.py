"""Gives a verdict for every variant, and measures instability and the trend over a dialogue's rounds."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from lm_eval_ext.api import Explanation, Scores, Verdict
from lm_eval_ext.benchmarks.reform.answers import VariantAnswer
from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.items import ReformItem, ReformQuestion
from lm_eval_ext.benchmarks.reform.options import Variation
from lm_eval_ext.benchmarks.reform.scoring import captions
from lm_eval_ext.benchmarks.reform.scoring.scene_text import is_correct_text

# Returns the question as a variant worded it, given the item, the round and the variant's number.
Wording: TypeAlias = Callable[[ReformItem, int, int], str]


@dataclass(frozen=True)
class _ScoredVariant:
    """A variant that counts towards the score, with its answer."""

    question: ReformQuestion
    answer: VariantAnswer
    # Only a question's first variant carries its instability, so that each question counts once.
    instability: Mapping[str, float]
    # Makes the verdict, given the fields that depend on the answer.
    verdict: partial[Verdict]

    @property
    def reply(self) -> str:
        return "" if self.answer.prediction is None else str(self.answer.prediction)

    @property
    def why_missing(self) -> str:
        """The error type of a variant that has no reply."""
        return "refused" if self.answer.refusal else "no_reply"


def score(
    dataset: Dataset,
    items: Sequence[ReformItem],
    answers: Sequence[Sequence[VariantAnswer]],
    meteor: bool,
    wording: Wording,
) -> Scores:
    answered = [
        each for item, made in zip(items, answers, strict=True) for each in _answered(dataset, item, made, wording)
    ]
    if dataset.shape == "caption":
        return _score_captions(answered, meteor)
    if dataset.shape == "open":
        return Scores([_judge_text(each, dataset.key_information) for each in answered])
    verdicts = [_judge_choice(each) for each in answered]
    return _with_trend(verdicts) if dataset.shape == "dialog" else Scores(verdicts)


def entropy(texts: Sequence[str]) -> float:
    return math.fsum(count / len(texts) * math.log(len(texts) / count) for count in Counter(texts).values())


def _answered(
    dataset: Dataset, item: ReformItem, answers: Sequence[VariantAnswer], wording: Wording
) -> Iterator[_ScoredVariant]:
    # The answers are in the order of their prompts, and each is kept under its position.
    rounds: dict[int, dict[Variation | None, dict[int, VariantAnswer]]] = defaultdict(lambda: defaultdict(dict))
    for position, answer in enumerate(answers):
        rounds[answer.round][answer.varies][position] = answer
    for round, question in enumerate(item.questions):
        instability = {
            "instability" if varies is None else f"instability_{varies}": entropy(
                [a.chosen_text for a in variants.values()]
            )
            for varies, variants in rounds[round].items()
            if len(variants) > 1
        }
        scored: list[tuple[int | None, VariantAnswer]] = list(rounds[round][None].items())
        for number, (prompt_index, answer) in enumerate(scored or [(None, VariantAnswer(None))]):
            verdict = partial(
                Verdict,
                id=f"{question.id}#{number}",
                item=item.id,
                round=round if dataset.shape == "dialog" else None,
                reason=answer.refusal or None,
                question=answer.question or wording(item, round, number),
                explanation=Explanation(options=list(answer.options), prompt_index=prompt_index),
            )
            yield _ScoredVariant(question, answer, {} if number else instability, verdict)


def _judge_choice(each: _ScoredVariant) -> Verdict:
    answer, index = each.answer, each.answer.index
    if answer.prediction is None:
        error = each.why_missing
    elif index is None:
        error = "no_mark"
    elif index >= len(answer.options):
        error = "mark_out_of_range"
    else:
        error = "" if index == answer.gold else "wrong_option"
    return each.verdict(
        score=float(not error),
        metrics={"hit_rate": float(index is not None), **each.instability},
        parsed=index is not None,
        error=error or None,
        reply=answer.chosen_text if isinstance(answer.prediction, int) else each.reply,
        gold=each.question.gold[0] if answer.gold is None else answer.options[answer.gold],
    )


def _judge_text(each: _ScoredVariant, key_information: bool) -> Verdict:
    replied = each.answer.prediction is not None
    right, right_upstream = (
        is_correct_text(each.reply, each.question.gold, key_information) if replied else (False, False)
    )
    return each.verdict(
        score=float(right),
        metrics={"score_upstream": float(right_upstream), **each.instability},
        parsed=replied,
        error=None if right else "wrong_text" if replied else each.why_missing,
        reply=each.reply,
        gold=" | ".join(each.question.gold),
    )


def _score_captions(answered: Sequence[_ScoredVariant], meteor: bool) -> Scores:
    pairs = [(each.reply, each.question.gold) for each in answered]
    verdicts = [
        each.verdict(
            score=cider,
            metrics={"rouge_l": captions.rouge_l(*pair)},
            parsed=bool(each.reply),
            error=None if each.reply else each.why_missing,
            reply=each.reply,
            gold=" | ".join(each.question.gold),
        )
        for each, pair, cider in zip(answered, pairs, captions.cider(pairs), strict=True)
    ]
    bleu = {f"bleu_{n}": value for n, value in enumerate(captions.bleu(pairs), 1)}
    metrics = {"bleu_4": bleu["bleu_4"]} | ({"meteor": captions.meteor(pairs)} if meteor else {})
    return Scores(verdicts, metrics, bleu)


def _with_trend(verdicts: Sequence[Verdict]) -> Scores:
    by_round = defaultdict(list)
    for verdict in verdicts:
        by_round[verdict.round or 0].append(verdict.score)
    rounds = sorted(by_round)
    accuracy = [statistics.fmean(by_round[round]) for round in rounds]
    # Accuracy that is the same in every round has no correlation, and its slope counts as 0.
    varied = len(set(accuracy)) > 1
    metrics = {"round_slope": statistics.linear_regression(rounds, accuracy).slope if varied else 0.0}
    if varied:
        metrics["round_correlation"] = statistics.correlation(rounds, accuracy)
    details: dict[str, Any] = {"accuracy_by_round": dict(zip(map(str, rounds), accuracy, strict=True))}
    return Scores(verdicts, metrics, details)
