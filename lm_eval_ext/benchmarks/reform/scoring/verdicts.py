"""A verdict for every copy, with instability and the trend over a dialogue's rounds."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lm_eval_ext.api import Scores, Verdict
from lm_eval_ext.benchmarks.reform.attempts import Attempt
from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.items import Item, Question
from lm_eval_ext.benchmarks.reform.options import Variation
from lm_eval_ext.benchmarks.reform.scoring import captions
from lm_eval_ext.benchmarks.reform.scoring.reading import judge_reading


@dataclass(frozen=True)
class _Answered:
    """One scored copy."""

    question: Question
    attempt: Attempt
    # On a question's first copy, so that each question counts once.
    instability: Mapping[str, float]
    # Takes the rest of `Verdict`'s fields.
    verdict: partial[Verdict]

    @property
    def reply(self) -> str:
        return "" if self.attempt.prediction is None else str(self.attempt.prediction)


def score(dataset: Dataset, items: Sequence[Item], attempts: Sequence[Sequence[Attempt]], meteor: bool) -> Scores:
    answered = [each for item, made in zip(items, attempts, strict=True) for each in _answered(dataset, item, made)]
    if dataset.shape == "caption":
        return _score_captions(answered, meteor)
    if dataset.shape == "open":
        return Scores([_judge_text(each, dataset.key_information) for each in answered])
    verdicts = [_judge_choice(each) for each in answered]
    return _with_trend(verdicts) if dataset.shape == "dialog" else Scores(verdicts)


def entropy(meanings: Sequence[str]) -> float:
    return math.fsum(count / len(meanings) * math.log(len(meanings) / count) for count in Counter(meanings).values())


def _answered(dataset: Dataset, item: Item, attempts: Sequence[Attempt]) -> Iterator[_Answered]:
    rounds: dict[int, dict[Variation | None, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for attempt in attempts:
        rounds[attempt.round][attempt.varies].append(attempt)
    for round, question in enumerate(item.questions):
        instability = {
            "instability" if varies is None else f"instability_{varies}": entropy([a.meaning for a in copies])
            for varies, copies in rounds[round].items()
            if len(copies) > 1
        }
        for number, attempt in enumerate(rounds[round].get(None) or [Attempt(None)]):
            verdict = partial(
                Verdict,
                id=f"{question.id}#{number}",
                item=item.id,
                round=round if dataset.shape == "dialog" else None,
                question=(question.phrasings[0] if question.phrasings else question.slot) + question.appended,
            )
            yield _Answered(question, attempt, {} if number else instability, verdict)


def _judge_choice(each: _Answered) -> Verdict:
    attempt, index = each.attempt, each.attempt.index
    if attempt.prediction is None:
        error = "no_reply"
    elif index is None:
        error = "no_mark"
    elif index >= len(attempt.options):
        error = "mark_out_of_range"
    else:
        error = "" if index == attempt.gold else "wrong_option"
    shown = "; ".join(attempt.options)
    return each.verdict(
        score=float(not error),
        metrics={"hit_rate": float(index is not None), **each.instability},
        parsed=index is not None,
        error=error or None,
        reason=f"The options, in this copy's order: {shown}" if error and shown else None,
        reply=attempt.meaning if isinstance(attempt.prediction, int) else each.reply,
        gold=each.question.gold[0] if attempt.gold is None else attempt.options[attempt.gold],
    )


def _judge_text(each: _Answered, key_information: bool) -> Verdict:
    replied = each.attempt.prediction is not None
    right, right_upstream = (
        judge_reading(each.reply, each.question.gold, key_information) if replied else (False, False)
    )
    return each.verdict(
        score=float(right),
        metrics={"score_upstream": float(right_upstream), **each.instability},
        parsed=replied,
        error=None if right else "wrong_text" if replied else "no_reply",
        reply=each.reply,
        gold=" | ".join(each.question.gold),
    )


def _score_captions(answered: Sequence[_Answered], meteor: bool) -> Scores:
    pairs = [(each.reply, each.question.gold) for each in answered]
    verdicts = [
        each.verdict(
            score=cider,
            metrics={"rouge_l": captions.rouge_l(*pair)},
            parsed=bool(each.reply),
            error=None if each.reply else "no_reply",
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
    # Flat accuracy has no correlation, and a single round no slope.
    varied = len(set(accuracy)) > 1
    metrics = {"round_slope": statistics.linear_regression(rounds, accuracy).slope if varied else 0.0}
    if varied:
        metrics["round_correlation"] = statistics.correlation(rounds, accuracy)
    details: dict[str, Any] = {"accuracy_by_round": dict(zip(map(str, rounds), accuracy, strict=True))}
    return Scores(verdicts, metrics, details)
