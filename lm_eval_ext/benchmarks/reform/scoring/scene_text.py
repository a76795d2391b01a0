"""The OCR and KIE rules: the normalised gold must occur in the normalised reply as whole words."""

import re
from collections.abc import Callable, Sequence

_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBERS = {"none": "0"} | {word: str(value) for value, word in enumerate(_NUMBER_WORDS)}
_ARTICLES = ("a", "an", "the")
_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
# The VQA normaliser puts back one missing apostrophe in these.
_CONTRACTED = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
    he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've mustn't must've needn't not've
    o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's
    someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've
    there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's
    what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
    wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've
"""
_CONTRACTIONS = {
    word[: gap.start()] + word[gap.end() :]: word for word in _CONTRACTED.split() for gap in re.finditer("'", word)
} | {"somebody'd": "somebodyd"}  # Upstream has this one backwards.
# Upstream passes the flag `re.UNICODE` where `re.sub` takes a count.
_FULL_STOPS_DELETED = 32


def normalise_ocr(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9\s]", "", text).lower()


def normalise_kie(text: str) -> str:
    text = text.replace("\n", " ").replace("\t", " ").strip()
    grouped_digits = re.search(r"\d,\d", text)
    table = {
        ord(mark): "" if grouped_digits or f"{mark} " in text or f" {mark}" in text else " " for mark in _PUNCTUATION
    }
    text = re.sub(r"\.(?!\d)", "", text.translate(table), count=_FULL_STOPS_DELETED)
    words = (_NUMBERS.get(word, word) for word in text.lower().split())
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in _ARTICLES)


def is_correct_text(reply: str, gold: Sequence[str], key_information: bool) -> tuple[bool, bool]:
    """Returns whether the reply is right by the pack's rule, and whether it is right by upstream's."""
    normalise, accepted = (normalise_kie, gold) if key_information else (normalise_ocr, [" ".join(gold)])
    return (
        any(_mended(reply, text, normalise) for text in accepted),
        any(_upstream(reply, text, normalise) for text in accepted),
    )


def _upstream(reply: str, gold: str, normalise: Callable[[str], str]) -> bool:
    return re.search(rf"\b{re.escape(normalise(gold))}\b", normalise(reply)) is not None


def _mended(reply: str, gold: str, normalise: Callable[[str], str]) -> bool:
    """Applies upstream's rule, or a corrected one if upstream's would reject the gold text itself."""
    if _upstream(gold, gold, normalise):
        return _upstream(reply, gold, normalise)
    if not normalise(gold).strip():
        normalise = str.casefold
    wanted = normalise(gold).strip()
    if not wanted:
        return not reply.strip()
    # Only an end that is a Latin letter or a digit needs a word boundary.
    before, after = (bool(re.match("[a-z0-9]", end)) for end in (wanted[0], wanted[-1]))
    pattern = "(?<![a-z0-9])" * before + re.escape(wanted) + "(?![a-z0-9])" * after
    return re.search(pattern, normalise(reply)) is not None
