"""Parses a reply and scores it by the item's metric, both by the pack's rules and exactly as upstream does."""

import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lm_eval_ext.benchmarks.shopping_mmlu.items import ShoppingItem
from lm_eval_ext.benchmarks.shopping_mmlu.prompts import LETTERS
from lm_eval_ext.metrics.embedding import ENGLISH, MULTILINGUAL, similarities
from lm_eval_ext.metrics.entities import Counts, entities, entity_counts, pooled_f1
from lm_eval_ext.metrics.lists import first_line, integers
from lm_eval_ext.metrics.overlap import bleu, rouge_l
from lm_eval_ext.metrics.ranking import hit_rate, ndcg, normalised_gain
from lm_eval_ext.metrics.stated_option import stated_option
from lm_eval_ext.sources.hub import model_folder

EMBEDDERS = {"sent-transformer": ENGLISH, "multilingual-sent-transformer": MULTILINGUAL}
# Scoring reads no further than this, which is far beyond any reply within the token limits.
MAX_REPLY_CHARACTERS = 100_000
_LISTED_OPTION = re.compile(r"^\(?([0-9A-Z])[.)] +(.*)", re.MULTILINE)


@dataclass(frozen=True)
class ScoringMode:
    """Whether upstream's task-wise or skill-wise parsing applies, and whether options are labelled with letters."""

    task_wise: bool
    letters: bool = False
    # A choice is the option that the reply states. Upstream's figure goes by the first character in any case.
    stated: bool = False


@dataclass(frozen=True)
class ItemScore:
    """The score of one reply, upstream's figure for it, and whether an answer could be read from it."""

    score: float
    upstream: float
    parsed: bool
    # True positives, false positives and false negatives, for entity F1.
    counts: Counts | None = None
    # Upstream's counts, if they differ from `counts`.
    upstream_counts: Counts | None = None


def accuracy(item: ShoppingItem, reply: str, mode: ScoringMode) -> ItemScore:
    if mode.task_wise:
        chosen = next(filter(str.isalnum if mode.letters else str.isnumeric, reply), "")
    else:
        chosen = reply.strip(" ")[:1]
    gold = LETTERS[item.gold] if mode.letters else str(item.gold)
    right = float(chosen == gold)
    if mode.stated:
        stated = stated_option(reply, _options(item, mode), item.question)
        return ItemScore(float(stated == gold), right, stated is not None)
    labels = LETTERS if mode.letters else "0123" if item.choices else "0123456789"
    return ItemScore(right, right, bool(right or (chosen and chosen in labels)))


def _options(item: ShoppingItem, mode: ScoringMode) -> dict[str, str]:
    """Returns the text of each option by its label. A question that lists none, such as a rating, has only labels."""
    if item.choices:
        return dict(zip(LETTERS if mode.letters else "0123", item.choices, strict=True))
    gold = str(item.gold)
    listed = {} if item.is_rating else dict(_LISTED_OPTION.findall(item.question))
    # A review that is to be rated can hold a numbered list of its own, but only options start at 0 or A.
    if gold in listed and ("0" in listed or "A" in listed):
        return listed
    return dict.fromkeys(string.digits if gold.isdigit() else string.ascii_uppercase + gold, "")


def retrieval(item: ShoppingItem, reply: str, mode: ScoringMode) -> ItemScore:
    # The skill-wise script means to keep the first line as well, but overwrites the result.
    retrieved = integers(first_line(reply.strip()) if mode.task_wise else reply.strip())
    hits = hit_rate(retrieved, item.gold)
    return ItemScore(hits, hits, bool(retrieved))


def ranking(item: ShoppingItem, reply: str, mode: ScoringMode) -> ItemScore:
    order = integers(first_line(reply).strip())
    size = len(item.gold)
    order = order if mode.task_wise else order[:size]
    # Upstream credits a repeated candidate again. Its index wraps around below 1, and crashes below `1 - size`.
    wrapped = (item.gold[number - 1] if -size < number <= size else 0 for number in order)
    return ItemScore(ndcg(order, item.gold), normalised_gain(wrapped, item.gold), bool(order))


def named_entities(item: ShoppingItem, reply: str, mode: ScoringMode) -> ItemScore:
    found, gold = entities(reply), [entity.lower() for entity in item.gold]
    upstream = entity_counts(found, gold)
    # A gold answer with a comma, outer spaces or a repeat fails against itself, so it is read as a reply is.
    readable = entities(",".join(gold))
    if entity_counts(readable, gold)[1:] == (0, 0):
        return ItemScore(pooled_f1([upstream]), pooled_f1([upstream]), bool(found), upstream)
    allowed = set(readable)
    counts = entity_counts([*(allowed & set(found)), *(e for e in found if e not in allowed)], list(allowed))
    return ItemScore(pooled_f1([counts]), pooled_f1([upstream]), bool(found), counts, upstream)


def rouge(item: ShoppingItem, reply: str, mode: ScoringMode) -> ItemScore:
    upstream = rouge_l(reply, item.gold)
    # ROUGE's tokenizer keeps only ASCII letters and digits, so a gold answer without any fails against itself.
    gold_fails = not upstream and not rouge_l(item.gold, item.gold)
    return ItemScore(rouge_l(reply, item.gold, _characters) if gold_fails else upstream, upstream, bool(reply.strip()))


def _characters(text: str) -> list[str]:
    return [character for character in text.casefold() if not character.isspace()]


def translation(item: ShoppingItem, reply: str, mode: ScoringMode) -> ItemScore:
    line, japanese = first_line(reply), item.metric == "jp-bleu"
    upstream = bleu(line, item.gold, japanese)
    # A gold answer of under four tokens has no 4-gram, and fails against itself.
    gold_fails = not upstream and not bleu(item.gold, item.gold, japanese)
    score = bleu(line, item.gold, japanese, effective_order=True) if gold_fails else upstream
    return ItemScore(min(score, 1.0), upstream, bool(line.strip()))


def similarity(cosine: float, reply: str, mode: ScoringMode) -> ItemScore:
    return ItemScore(min(max(cosine, 0.0), 1.0), cosine if mode.task_wise else max(cosine, 0.0), bool(reply.strip()))


RULES: dict[str, Callable[[ShoppingItem, str, ScoringMode], ItemScore]] = {
    "accuracy": accuracy,
    "hit rate@3": retrieval,
    "ndcg": ranking,
    "micro f1": named_entities,
    "rougel": rouge,
    "bleu": translation,
    "jp-bleu": translation,
}


def score_replies(
    items: Sequence[ShoppingItem], replies: Sequence[str], mode: ScoringMode, folder: Path | None = None
) -> list[ItemScore]:
    """Returns the score of each reply. Embedding models are taken from `folder` if it holds them."""
    replies = [reply[:MAX_REPLY_CHARACTERS] for reply in replies]
    cosines: dict[int, float] = {}
    for metric, model in EMBEDDERS.items():
        if rows := [index for index, item in enumerate(items) if item.metric == metric]:
            golds = [[gold] if isinstance(gold := items[index].gold, str) else gold for index in rows]
            found = similarities([replies[index] for index in rows], golds, model_folder(model, folder))
            cosines |= zip(rows, found, strict=True)
    return [
        similarity(cosines[index], reply, mode)
        if index in cosines
        else RULES[item.metric](item, reply, replace(mode, letters=mode.letters and bool(item.choices)))
        for index, (item, reply) in enumerate(zip(items, replies, strict=True))
    ]
